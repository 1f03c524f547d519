/* Builds random datatypes and prints their bounds, envelopes and packed bytes, for comparison with MPICH. */
#include "check.h"

enum { ROOM = 1 << 22 };
static unsigned long long state = 1;

static int below(int limit) {
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (state >> 33) % limit;
}

static MPI_Datatype random_type(int depth) {
    MPI_Datatype basic[] = {MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE, MPI_LONG, MPI_C_COMPLEX, MPI_DOUBLE_INT};
    if (depth == 0) return basic[below(7)];
    MPI_Datatype new, old[3] = {random_type(depth - 1)};
    int count = 1 + below(3), lengths[3], places[3], sizes[3], order = below(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    MPI_Aint bytes[3];
    for (int i = 0; i < 3; i++) {
        lengths[i] = 1 + below(3);
        places[i] = below(9) - 4;
        sizes[i] = lengths[i] + abs(places[i]) + below(2);
        bytes[i] = below(200) - 100;
    }
    switch (below(9)) {
    case 0: MPI_Type_contiguous(count, old[0], &new); break;
    case 1: MPI_Type_vector(count, lengths[0], places[0], old[0], &new); break;
    case 2: MPI_Type_create_hvector(count, lengths[0], bytes[0], old[0], &new); break;
    case 3: MPI_Type_indexed(count, lengths, places, old[0], &new); break;
    case 4: MPI_Type_create_hindexed_block(count, lengths[0], bytes, old[0], &new); break;
    case 5: MPI_Type_create_resized(old[0], places[0], 1 + below(40), &new); break;
    case 6: MPI_Type_create_subarray(2, sizes, lengths, (int[]){abs(places[0]), abs(places[1])}, order,
        old[0], &new); break;
    case 7:
        MPI_Type_create_darray(4, below(4), 2, (int[]){5, 7}, (int[]){MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC},
                               (int[]){MPI_DISTRIBUTE_DFLT_DARG, lengths[0]}, (int[]){2, 2}, order, old[0], &new);
        break;
    default:
        for (int i = 1; i < count; i++) old[i] = random_type(depth - 1);
        MPI_Type_create_struct(count, lengths, bytes, old, &new);
    }
    for (int i = 0; i < 3 && depth > 1; i++)
        if (old[i]) MPI_Type_free(&old[i]);
    return new;
}

int main(void) {
    unsigned char *memory = malloc(2 * ROOM), *packed = malloc(ROOM);
    start();
    for (int i = 0; i < 2 * ROOM; i++) memory[i] = below(256);
    for (int round = 0; round < 1500; round++) {
        MPI_Datatype type = random_type(1 + round % 3);
        MPI_Aint lower, extent, true_lower, true_extent, addresses[8];
        MPI_Datatype parts[3];
        int bytes = 0, integers[16], lengths[3], combiner;
        MPI_Type_commit(&type);
        MPI_Type_get_extent(type, &lower, &extent);
        MPI_Type_get_true_extent(type, &true_lower, &true_extent);
        MPI_Type_get_envelope(type, &lengths[0], &lengths[1], &lengths[2], &combiner);
        MPI_Type_get_contents(type, 16, 8, 3, integers, addresses, parts);
        printf("%d: combiner %d (", round, combiner);
        for (int i = 0; i < lengths[0]; i++) printf("%d ", integers[i]);
        for (int i = 0; i < lengths[1]; i++) printf("%ldB ", (long)addresses[i]);
        printf("%d types), bounds %ld %ld, true %ld %ld", lengths[2], (long)lower, (long)extent,
            (long)true_lower, (long)true_extent);
        unsigned hash = 0;
        if (labs(true_lower) + true_extent + extent < ROOM) MPI_Pack(memory + ROOM, 2, type, packed, ROOM,
            &bytes, MPI_COMM_WORLD);
        for (int i = 0; i < bytes; i++) hash = 31 * hash + packed[i];
        printf(", %d bytes with hash %x\n", bytes, hash);
        for (int i = 0; i < lengths[2] && round % 3 > 0; i++) MPI_Type_free(&parts[i]);
        MPI_Type_free(&type);
    }
    return MPI_Finalize();
}
