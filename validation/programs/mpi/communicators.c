/* Intercommunicators, topologies, and collectives over them in all three forms. */
#include "check.h"

/* The sum of the world's ranks that have that parity. */
static int sum_of(int parity) {
    int sum = 0;
    for (int i = parity; i < size; i += 2) sum += i;
    return sum;
}

static void between_halves(void) {
    int parity = rank % 2, mine = rank / 2, others, value, all[MOST], out[MOST];
    MPI_Comm half, inter, merged, copy, leaders;
    MPI_Request requests[3];
    MPI_Comm_split(WORLD, parity, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, !parity, 3, &inter);
    MPI_Comm_remote_size(inter, &others);
    CHECK(others == (size + parity) / 2);

    /* Several at once must not mix. */
    MPI_Iallreduce(&rank, &value, 1, MPI_INT, MPI_SUM, inter, &requests[0]);
    MPI_Iallgather(&rank, 1, MPI_INT, all, 1, MPI_INT, inter, &requests[1]);
    MPI_Comm_idup(inter, &copy, &requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    CHECK(value == sum_of(!parity));
    for (int i = 0; i < others; i++) CHECK(all[i] == 2 * i + !parity);

    for (int i = 0; i < others; i++) out[i] = 100 * rank + i;
    MPI_Alltoall(out, 1, MPI_INT, all, 1, MPI_INT, copy);
    for (int i = 0; i < others; i++) CHECK(all[i] == 100 * (2 * i + !parity) + mine);

    /* The last even rank is the root. */
    int last = (size - 1) / 2, root = parity ? last : mine == last ? MPI_ROOT : MPI_PROC_NULL;
    value = rank;
    MPI_Bcast(&value, 1, MPI_INT, root, inter);
    CHECK(value == (parity ? 2 * last : rank));
    MPI_Reduce(&rank, &value, 1, MPI_INT, MPI_SUM, root, inter);
    CHECK(root != MPI_ROOT || value == sum_of(1));

    MPI_Intercomm_merge(inter, !parity, &merged);
    MPI_Comm_rank(merged, &value);
    CHECK(value == mine + (parity ? 0 : size / 2));

    /* Only the even side has colour 1. */
    MPI_Comm_split(inter, mine == 0 ? 0 : parity ? MPI_UNDEFINED : 1, 0, &leaders);
    CHECK((leaders != MPI_COMM_NULL) == (mine == 0));
    MPI_Comm_compare(inter, copy, &value);
    CHECK(value == MPI_CONGRUENT);
}

static void on_a_cylinder(void) {
    int dims[2] = {0, 0}, periods[2] = {1, 0}, keep[2] = {0, 1}, coords[2], near[4], out[4], in[4];
    MPI_Comm grid, row;
    MPI_Request request;
    MPI_Dims_create(size, 2, dims);
    MPI_Cart_create(WORLD, 2, dims, periods, 0, &grid);
    MPI_Cart_coords(grid, rank, 2, coords);
    CHECK(coords[0] == rank / dims[1] && coords[1] == rank % dims[1]);
    for (int d = 0; d < 2; d++) MPI_Cart_shift(grid, d, 1, &near[2 * d], &near[2 * d + 1]);
    CHECK(near[1] == (rank + dims[1]) % size && near[2] == (coords[1] ? rank - 1 : MPI_PROC_NULL));

    MPI_Neighbor_alltoall_init(out, 1, MPI_INT, in, 1, MPI_INT, grid, MPI_INFO_NULL, &request);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 4; i++) out[i] = 100 * round + 4 * rank + i, in[i] = -1;
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < 4; i++)
            CHECK(in[i] == (near[i] == MPI_PROC_NULL ? -1 : 100 * round + 4 * near[i] + (i ^ 1)));
    }
    MPI_Request_free(&request);

    MPI_Cart_sub(grid, keep, &row);
    MPI_Allreduce(&coords[1], in, 1, MPI_INT, MPI_SUM, row);
    CHECK(in[0] == dims[1] * (dims[1] - 1) / 2);
}

/* Rank 0 alone describes a ring. */
static void on_a_graph(void) {
    int sources[MOST], degrees[MOST], ends[MOST], weights[MOST], from, from_weight, to, to_weight;
    MPI_Comm ring;
    for (int i = 0; i < size; i++) sources[i] = i, degrees[i] = 1, ends[i] = (i + 1) % size, weights[i] = 5 + i;
    MPI_Dist_graph_create(WORLD, rank ? 0 : size, sources, degrees, ends, rank ? MPI_WEIGHTS_EMPTY : weights,
                          MPI_INFO_NULL, 0, &ring);
    MPI_Dist_graph_neighbors(ring, 1, &from, &from_weight, 1, &to, &to_weight);
    CHECK(from == left && from_weight == 5 + left && to == right && to_weight == 5 + rank);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, &from_weight, 1, MPI_INT, ring);
    CHECK(from_weight == left);
}

/* Large counts, and arguments that only the root need give. */
static void with_varying_blocks(void) {
    MPI_Count counts[MOST];
    MPI_Aint places[MOST];
    int all[MOST];
    for (int i = 0; i < size; i++) counts[i] = 1, places[i] = size - 1 - i;
    if (rank == 0)
        MPI_Gatherv_c(&rank, 1, MPI_INT, all, counts, places, MPI_INT, 0, WORLD);
    else
        MPI_Gatherv_c(&rank, 1, MPI_INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, 0, WORLD);
    for (int i = 0; i < size && rank == 0; i++) CHECK(all[i] == size - 1 - i);
}

/* Ranks make persistent collectives in one order, but may start them in any. */
static void out_of_order(void) {
    int sum, last = rank;
    MPI_Request requests[2];
    MPI_Allreduce_init(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Bcast_init(&last, 1, MPI_INT, size - 1, WORLD, MPI_INFO_NULL, &requests[1]);
    for (int i = 0; i < 2; i++) MPI_Start(&requests[(rank + i) % 2]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(sum == sum_of(0) + sum_of(1) && last == size - 1);
    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
}

int main(void) {
    begin();
    between_halves();
    on_a_cylinder();
    on_a_graph();
    with_varying_blocks();
    out_of_order();
    return end();
}
