/* Prints one export's self-test, then each row's class and probabilities, on one line. */
void put(char character);

static struct {
    unsigned char before[32];
    API(workspace_t) inside;
    unsigned char after[32];
} guarded;
#define ws guarded.inside

static void print(uint32_t word)
{
    int shift;
    put(' ');
    for (shift = 28; shift >= 0; shift -= 4) {
        put("0123456789abcdef"[word >> shift & 15]);
    }
}

#ifdef IS_STREAM
static void answer(uint32_t row)
{
    uint32_t noise = row;
    int32_t verdict = -1;
    int16_t iq[2 * 65];
    int64_t scores[MACRO(N_SCORES)];
    int i, block;
    for (block = 0; block < MACRO(PATCH_SAMPLES) / 65; block++) {
        for (i = 0; i < 2 * 65; i++) {
            noise = noise * 1664525u + 1013904223u;
            iq[i] = (int16_t)((int32_t)noise >> 18);
        }
        API(stream_push)(&ws, iq, 65, &verdict);
    }
    print((uint32_t)verdict);
    API(scores)(&ws, scores);
    for (i = 0; i < MACRO(N_SCORES); i++) {
        print((uint32_t)scores[i]);
    }
}
#else
static const union {
    uint32_t bits[N_ROWS * MACRO(N_FEATURES)];
    float values[N_ROWS][MACRO(N_FEATURES)];
} rows = { { ROWS } };

static void answer(uint32_t row)
{
    const float *features = rows.values[row];
#ifdef IS_DETECTOR
    if (row == 0) {
        API(init)(&ws.state);
    }
    print((uint32_t)API(update)(&ws.state, features[0], features[1]));
#else
    print((uint32_t)API(predict)(&ws, features));
#if HAS_PROBA
    union {
        uint32_t bits[MACRO(N_CLASSES)];
        float values[MACRO(N_CLASSES)];
    } proba = { { 0 } };
    print((uint32_t)API(predict_proba)(&ws, features, proba.values));
    for (int i = 0; i < MACRO(N_CLASSES); i++) {
        print(proba.bits[i]);
    }
#endif
#endif
}
#endif

void API(run)(void)
{
    uint32_t row;
    volatile unsigned char *dirt = (volatile unsigned char *)&guarded;
    for (row = 0; row < sizeof guarded; row++) {
        dirt[row] = 0x5A; /* a workspace needs no initialisation */
    }
    print((uint32_t)API(self_test)(&ws));
    for (row = 0; row < N_ROWS; row++) {
        put(';');
        answer(row);
    }
    for (row = 0; row < sizeof guarded.before; row++) {
        if (guarded.before[row] != 0x5A || guarded.after[row] != 0x5A) {
            put('!'); /* which no answer holds */
        }
    }
    put('\n');
}
