/* Attributes, info objects, error handlers, sessions and threads. */
#include <pthread.h>

#include "check.h"

static char deleted[8];
static MPI_Comm blamed;
static int raised;

static int on_delete(MPI_Comm comm, int key, void *value, void *state) { return !strcat(deleted, value); }
static void on_error(MPI_Comm *comm, int *code, ...) {
    blamed = *comm;
    MPI_Error_class(*code, &raised);
}

static void attributes(void) {
    int copied, private, flag, *bound;
    char *value;
    MPI_Comm copy;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, on_delete, &copied, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &private, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, copied, "a");
    MPI_Comm_set_attr(MPI_COMM_SELF, private, "b");
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    MPI_Comm_get_attr(copy, private, &value, &flag);
    CHECK(!flag);
    MPI_Comm_get_attr(copy, copied, &value, &flag);
    CHECK(flag && *value == 'a');
    MPI_Comm_free_keyval(&copied);
    MPI_Comm_free(&copy);
    CHECK(!strcmp(deleted, "a"));
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &flag);
    CHECK(flag && *bound >= 32767);
}

static void errors(void) {
    int two[2] = {0, 0}, class, code, length;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Comm parent, child;
    MPI_Errhandler handler;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_dup(parent, &child);
    MPI_Comm_free(&parent);
    CHECK(MPI_Send(two, 1, MPI_INT, size, 0, child) && raised == MPI_ERR_RANK && blamed == child);
    CHECK(MPI_Send(two, -1, MPI_INT, 0, 0, child) && raised == MPI_ERR_COUNT);
    CHECK(MPI_Send(two, 1, MPI_INT, 0, -1, child) && raised == MPI_ERR_TAG);
    CHECK(MPI_Send(two, 1, MPI_DATATYPE_NULL, 0, 0, child) && raised == MPI_ERR_TYPE);
    CHECK(MPI_Send(NULL, 1, MPI_INT, 0, 0, child) && raised == MPI_ERR_BUFFER);
    CHECK(MPI_Bcast(two, 1, MPI_INT, -5, child) && raised == MPI_ERR_ROOT);
    CHECK(MPI_Comm_rank(child, NULL) && raised == MPI_ERR_ARG);
    CHECK(MPI_Cartdim_get(child, &length) && raised == MPI_ERR_TOPOLOGY);

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Isend(two, 2, MPI_INT, right, 0, WORLD, &requests[0]);
    MPI_Irecv(&length, 1, MPI_INT, left, 0, WORLD, &requests[1]);
    MPI_Error_class(MPI_Waitall(2, requests, statuses), &class);
    CHECK(class == MPI_ERR_IN_STATUS && statuses[0].MPI_ERROR == MPI_SUCCESS);
    MPI_Error_class(statuses[1].MPI_ERROR, &class);
    CHECK(class == MPI_ERR_TRUNCATE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);

    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "out of coffee");
    MPI_Comm_call_errhandler(child, code);
    MPI_Error_string(code, text, &length);
    CHECK(raised == class && length == 13 && !strcmp(text, "out of coffee"));
}

static void info_and_session(void) {
    char text[MPI_MAX_INFO_KEY + 1];
    int room = 3, flag, result;
    MPI_Info info;
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Info_create(&info);
    MPI_Info_set(info, "z", "first");
    MPI_Info_set(info, "a", "second");
    MPI_Info_set(info, "z", "third");
    MPI_Info_get_nthkey(info, 1, text);
    CHECK(!strcmp(text, "a"));
    MPI_Info_get_string(info, "z", &room, text, &flag);
    CHECK(flag && room == 6 && !strcmp(text, "th"));
    MPI_Info_free(&info);

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_compare(comm, WORLD, &result);
    CHECK(result == MPI_CONGRUENT);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

static void *enquire(void *flags) {
    MPI_Initialized(flags);
    MPI_Is_thread_main((int *)flags + 1);
    return NULL;
}

static void threads(void) {
    int here[2], there[2];
    pthread_t thread;
    enquire(here);
    pthread_create(&thread, NULL, enquire, there);
    pthread_join(thread, NULL);
    CHECK(here[0] && here[1] && there[0] && !there[1]);
}

int main(void) {
    begin();
    attributes();
    errors();
    info_and_session();
    threads();
    end();
    /* MPI_Finalize deletes those of MPI_COMM_SELF, the latest first. */
    return strcmp(deleted, "aba") != 0;
}
