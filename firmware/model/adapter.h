/* One face for every kind of export, so that a harness compiles without knowing the model. */
#ifndef TINYSEC_ADAPTER_H
#define TINYSEC_ADAPTER_H

#include <stdint.h>

typedef struct {
    uint32_t id;
    uint32_t kind; /* for the host alone */
    uint32_t row_bytes;
    uint32_t n_scores;
    uint32_t batch; /* how many rows and answers the two buffers hold */
} tinysec_model_t;

typedef struct {
    int32_t answer;
    uint32_t cycles;
    int64_t scores[];
} tinysec_answer_t;

extern const tinysec_model_t tinysec_model;
extern const uint8_t tinysec_stateful; /* whether an answer depends on the rows before it */

/* Buffers for the harness, placed with the model. An answer takes 1 + n_scores elements. */
extern uint8_t tinysec_rows[];
extern int64_t tinysec_answers[];

/* Starts a new stream. Call it before the first row, and after the self-test. */
void tinysec_reset(void);
/* One row through the export's main entry point. Returns -1 for a row that has no answer, and
 * otherwise the class, or 0 where the scores are the whole result. */
int32_t tinysec_infer(const void *row);
/* The same through the integer entry point, where the export has one. */
int32_t tinysec_infer_fixed(const void *row);
/* The scores of the row that has just been answered, if it was valid. */
void tinysec_scores(const void *row, int64_t *scores);
int32_t tinysec_self_test(void);

#endif
