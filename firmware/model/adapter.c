/* Calls an export's entry points as its manifest describes them, through the macros that
 * calls.cmake writes. They may name `state`, `row`, `scores` and `answer`. */
#include "adapter.h"

#define TINYSEC_PASTE(prefix, suffix) prefix##suffix
#define TINYSEC_JOIN(prefix, suffix) TINYSEC_PASTE(prefix, suffix)
#define TINYSEC_MACRO(suffix) TINYSEC_JOIN(TINYSEC_MACRO_PREFIX, suffix)

#include "tinysec-calls.h"

static TINYSEC_STATE tinysec_state;
#define state (&tinysec_state)

/* Small rows travel several to a frame. BATCH_BYTES is also in tinysec/targets/placement.py. */
#define BATCH_BYTES 1024
#define ANSWER_WORDS (1 + TINYSEC_MACRO(N_SCORES))
#define PAIR_BYTES (TINYSEC_ROW_BYTES + ANSWER_WORDS * sizeof(int64_t))
#define BATCH (PAIR_BYTES < BATCH_BYTES ? BATCH_BYTES / PAIR_BYTES : 1)

uint8_t tinysec_rows[BATCH * TINYSEC_ROW_BYTES] __attribute__((aligned(8)));
int64_t tinysec_answers[BATCH * ANSWER_WORDS];

const tinysec_model_t tinysec_model = {
    TINYSEC_MACRO(MODEL_ID), TINYSEC_KIND, TINYSEC_ROW_BYTES, TINYSEC_MACRO(N_SCORES), BATCH,
};
const uint8_t tinysec_stateful = TINYSEC_STATEFUL;

void tinysec_reset(void)
{
#ifdef TINYSEC_RESET
    TINYSEC_RESET;
#endif
}

int32_t tinysec_infer(const void *row)
{
    int32_t answer;
    TINYSEC_VARIABLES
#ifdef TINYSEC_SIDE
    TINYSEC_SIDE;
#endif
    TINYSEC_INFER;
    return answer;
}

int32_t tinysec_infer_fixed(const void *row)
{
#ifdef TINYSEC_INFER_FIXED
    int32_t answer;
    TINYSEC_VARIABLES
    TINYSEC_CONVERT;
    TINYSEC_INFER_FIXED;
    return answer;
#else
    return tinysec_infer(row);
#endif
}

void tinysec_scores(const void *row, int64_t *scores)
{
#ifdef TINYSEC_SCORES
    TINYSEC_SCORES;
    /* The float entry point may have answered without its score. The integer one never does. */
    if (!TINYSEC_STATEFUL && TINYSEC_MACRO(N_SCORES) == 1 && scores[0] == INT64_MIN) {
        (void)tinysec_infer_fixed(row);
        TINYSEC_SCORES;
    }
#endif
}

int32_t tinysec_self_test(void)
{
    int32_t answer = 0;
#ifdef TINYSEC_SELF_TEST
    TINYSEC_SELF_TEST;
#endif
    return answer;
}
