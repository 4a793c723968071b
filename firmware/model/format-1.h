/* What tinysec-calls.h would hold for a manifest of format 1, which names a kind and no entry points. */
#define TINYSEC_API(suffix) TINYSEC_JOIN(TINYSEC_PREFIX, suffix)
#define TINYSEC_SCORES TINYSEC_API(scores)(state, scores)
#define TINYSEC_SELF_TEST answer = TINYSEC_API(self_test)((void *)state)
#define TINYSEC_STATEFUL (TINYSEC_KIND != 0)
#define TINYSEC_VARIABLES

#if TINYSEC_KIND == 0
#define TINYSEC_STATE TINYSEC_API(workspace_t)
#define TINYSEC_ROW_BYTES (4 * TINYSEC_MACRO(N_FEATURES))
#define TINYSEC_INFER answer = TINYSEC_API(predict)(state, row)
#define TINYSEC_CONVERT TINYSEC_API(quantize)(row, &state->input)
#define TINYSEC_INFER_FIXED answer = TINYSEC_API(predict_fixed)(state, &state->input)
#elif TINYSEC_KIND == 1
#define TINYSEC_STATE TINYSEC_API(state_t)
#define TINYSEC_ROW_BYTES 8
#define TINYSEC_RESET TINYSEC_API(init)(state)
#define TINYSEC_INFER \
    answer = TINYSEC_API(update)(state, ((const float *)row)[0], ((const float *)row)[1])
#define TINYSEC_CONVERT TINYSEC_API(input_t) input; TINYSEC_API(quantize)(row, &input)
#define TINYSEC_INFER_FIXED answer = TINYSEC_API(update_fixed)(state, &input)
#else
#define TINYSEC_SAMPLES TINYSEC_MACRO(PATCH_SAMPLES)
#define TINYSEC_STATE TINYSEC_API(stream_t)
#define TINYSEC_ROW_BYTES (4 * (TINYSEC_SAMPLES + TINYSEC_MACRO(N_SIDE)))
#define TINYSEC_RESET TINYSEC_API(stream_init)(state)
#define TINYSEC_SIDE TINYSEC_API(stream_side)(state, (const float *)row + TINYSEC_SAMPLES)
#define TINYSEC_INFER TINYSEC_API(stream_push)(state, row, TINYSEC_SAMPLES, &answer)
#endif
