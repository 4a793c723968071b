/* The timing probes behind an export's interface. A row is two words: a program, and its passes. */
#ifndef PROBES_H
#define PROBES_H

#include <stdint.h>

#define PROBES_MODEL_ID 0x50524F42u
#define PROBES_N_FEATURES 2
#define PROBES_N_SCORES 1

typedef struct {
    uint32_t program; /* an index into PROGRAMS in tinysec/bench/calibrate.py */
    uint32_t passes;
} probes_input_t;

typedef struct {
    probes_input_t input;
} probes_workspace_t;

void probes_quantize(const float *features, probes_input_t *out);
int32_t probes_predict_fixed(probes_workspace_t *ws, const probes_input_t *input);
int32_t probes_predict(probes_workspace_t *ws, const float *features);
void probes_scores(const probes_workspace_t *ws, int64_t *scores);
int32_t probes_self_test(probes_workspace_t *ws);

#endif
