/* The build defines TINYSEC_HEADER, TINYSEC_KIND and the export's two prefixes. */
#include "adapter.h"

#include TINYSEC_HEADER

#define PASTE(prefix, suffix) prefix##suffix
#define JOIN(prefix, suffix) PASTE(prefix, suffix)
#define API(suffix) JOIN(TINYSEC_PREFIX, suffix)
#define MACRO(suffix) JOIN(TINYSEC_MACRO_PREFIX, suffix)

#if TINYSEC_KIND == TINYSEC_CLASSIFIER

#define ROW_BYTES (MACRO(N_FEATURES) * sizeof(float))
static API(workspace_t) tinysec_state;

void tinysec_reset(void) {}

int32_t tinysec_infer(const void *row)
{
    return API(predict)(&tinysec_state, row);
}

int32_t tinysec_infer_fixed(const void *row)
{
    API(quantize)(row, &tinysec_state.input);
    return API(predict_fixed)(&tinysec_state, &tinysec_state.input);
}

#elif TINYSEC_KIND == TINYSEC_DETECTOR

#define ROW_BYTES (2 * sizeof(float))
static API(state_t) tinysec_state;

void tinysec_reset(void)
{
    API(init)(&tinysec_state);
}

int32_t tinysec_infer(const void *row)
{
    const float *sample = row;
    return API(update)(&tinysec_state, sample[0], sample[1]);
}

int32_t tinysec_infer_fixed(const void *row)
{
    API(input_t) input;
    API(quantize)(row, &input);
    return API(update_fixed)(&tinysec_state, &input);
}

#else

/* A row is one patch of interleaved I and Q, then its side features. */
#define IQ_BYTES (MACRO(PATCH_SAMPLES) * 2 * sizeof(int16_t))
#define ROW_BYTES (IQ_BYTES + MACRO(N_SIDE) * sizeof(float))
static API(stream_t) tinysec_state;

void tinysec_reset(void)
{
    API(stream_init)(&tinysec_state);
}

int32_t tinysec_infer(const void *row)
{
    int32_t verdict;
    API(stream_side)(&tinysec_state, (const float *)((const char *)row + IQ_BYTES));
    API(stream_push)(&tinysec_state, row, MACRO(PATCH_SAMPLES), &verdict);
    return verdict;
}

int32_t tinysec_infer_fixed(const void *row)
{
    return tinysec_infer(row);
}

#endif

/* Small rows travel several to a frame. BATCH_BYTES is also in tinysec/targets/placement.py. */
#define BATCH_BYTES 1024
#define ANSWER_WORDS (1 + MACRO(N_SCORES))
#define PAIR_BYTES (ROW_BYTES + ANSWER_WORDS * sizeof(int64_t))
#define BATCH (PAIR_BYTES < BATCH_BYTES ? BATCH_BYTES / PAIR_BYTES : 1)

uint8_t tinysec_rows[BATCH * ROW_BYTES] __attribute__((aligned(8)));
int64_t tinysec_answers[BATCH * ANSWER_WORDS];

const tinysec_model_t tinysec_model = {
    MACRO(MODEL_ID), TINYSEC_KIND, ROW_BYTES, MACRO(N_SCORES), BATCH,
};

void tinysec_scores(const void *row, int64_t *scores)
{
    API(scores)(&tinysec_state, scores);
    /* A float shortcut gives the class alone. */
    if (TINYSEC_KIND == TINYSEC_CLASSIFIER && MACRO(N_SCORES) == 1 && scores[0] == INT64_MIN) {
        (void)tinysec_infer_fixed(row);
        API(scores)(&tinysec_state, scores);
    }
}

int32_t tinysec_self_test(void)
{
    return API(self_test)(&tinysec_state);
}
