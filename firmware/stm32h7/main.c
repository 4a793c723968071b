/* Boots, runs the self-test, and serves the protocol. tinysec/run/protocol.py is its peer. */
#include "adapter.h"
#include "firmware.h"

#define PROTOCOL_VERSION 1

enum { IDENTIFY = 1, SELF_TEST = 2, INFER = 3, INFER_FIXED = 4, REPLY = 0x80 };
enum { OK, BAD_REQUEST, SELF_TEST_FAILED, OUT_OF_STEP, FAULTED };

extern const uint8_t __build_id[];

static struct {
    uint32_t protocol_version;
    tinysec_model_t model;
    int32_t self_test;
    uint32_t clock_hz, chip_id, problems, counts_cycles;
    uint8_t build_id[8];
} identity;

/* The rows since the stream began, and the request whose answers are still in the buffer. */
static uint32_t position;
static header_t answered;

static header_t latest; /* the request being served, which a fault answers */

static void print(const char *text)
{
    while (*text) {
        uart_put((uint8_t)*text++);
    }
}

static void print_hex(uint32_t value)
{
    for (int shift = 28; shift >= 0; shift -= 4) {
        uart_put((uint8_t)"0123456789abcdef"[value >> shift & 15]);
    }
}

static void show(bool passed, bool busy, bool failed)
{
    led_set(BOARD_LED_PASSED, passed);
    led_set(BOARD_LED_BUSY, busy);
    led_set(BOARD_LED_FAILED, failed);
}

static void self_test(void)
{
    show(false, true, false);
    identity.self_test = tinysec_self_test();
    tinysec_reset();
    position = 0;
    answered.command = 0;
    show(identity.self_test == 0, identity.problems != 0, identity.self_test != 0);
}

static void reply(header_t header, uint8_t status, const void *body, size_t size)
{
    header.command |= REPLY;
    header.status = status;
    frame_send(&header, body, size);
}

static void answer_rows(routine_t *routine, uint32_t rows)
{
    for (uint32_t row = 0; row < rows; row++) {
        tinysec_answer_t *result = (void *)&tinysec_answers[row * (1 + tinysec_model.n_scores)];
        const uint8_t *values = &tinysec_rows[row * tinysec_model.row_bytes];
        result->answer = core_time(routine, values, &result->cycles);
        for (uint32_t score = 0; score < tinysec_model.n_scores; score++) {
            result->scores[score] = 0;
        }
        if (result->answer >= 0) {
            tinysec_scores(values, result->scores);
        }
    }
}

static uint8_t infer(const header_t *request, size_t size)
{
    const uint32_t rows = size / tinysec_model.row_bytes;
    if (identity.self_test != 0) {
        return SELF_TEST_FAILED;
    }
    if (rows == 0 || rows > tinysec_model.batch || size % tinysec_model.row_bytes != 0) {
        return BAD_REQUEST;
    }
    /* A request comes again when its reply was lost, and must not advance a stream twice. */
    if (request->crc == answered.crc && request->sequence == answered.sequence &&
        request->command == answered.command) {
        return OK;
    }
    if (request->position == 0) {
        tinysec_reset();
    } else if (request->position != position && tinysec_stateful) {
        return OUT_OF_STEP;
    }
    answer_rows(request->command == INFER ? tinysec_infer : tinysec_infer_fixed, rows);
    position = request->position + rows;
    answered = *request;
    return OK;
}

static void serve(const header_t *request, size_t size)
{
    core_start_counter(); /* each time, since a debugger stops it when it detaches */
    if (request->command == INFER || request->command == INFER_FIXED) {
        const uint8_t status = infer(request, size);
        const size_t rows = status == OK ? size / tinysec_model.row_bytes : 0;
        const size_t answer_bytes = (1 + tinysec_model.n_scores) * sizeof *tinysec_answers;
        reply(*request, status, tinysec_answers, rows * answer_bytes);
    } else if (size == 0 && (request->command == IDENTIFY || request->command == SELF_TEST)) {
        if (request->command == SELF_TEST) {
            self_test();
        }
        identity.counts_cycles = core_calibrate_counter();
        reply(*request, OK, &identity, sizeof identity);
    } else if (!(request->command & REPLY)) { /* a line that echoes must not start a loop */
        reply(*request, BAD_REQUEST, NULL, 0);
    }
}

void run(bool supply_ready)
{
    io_start();
    show(false, true, false);
    identity.problems = clock_start(supply_ready);
    core_start();

    identity.protocol_version = PROTOCOL_VERSION;
    identity.model = tinysec_model;
    identity.clock_hz = clock_hz();
    identity.chip_id = REG(DBGMCU_IDCODE);
    for (size_t i = 0; i < sizeof identity.build_id; i++) {
        identity.build_id[i] = __build_id[i];
    }
    self_test();
    print("tinysec: model ");
    print_hex(tinysec_model.id);
    print(identity.self_test == 0 ? ", self-test passed\r\n" : ", self-test FAILED\r\n");

    for (;;) {
        const size_t room = tinysec_model.batch * tinysec_model.row_bytes;
        serve(&latest, frame_receive(&latest, tinysec_rows, room, true));
    }
}

/* Reports once as text, then in reply to every request until the next reset. */
void report_fault(uint32_t lr, uint32_t pc, uint32_t exception)
{
    static const char *const names[] = {"exception", "pc", "lr", "CFSR", "HFSR", "BFAR"};
    const uint32_t values[] = {exception, pc, lr, REG(SCB_CFSR), REG(SCB_HFSR), REG(SCB_BFAR)};
    io_start();
    show(false, true, true);
    print("\r\ntinysec: FAULT");
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        print(" ");
        print(names[i]);
        print("=");
        print_hex(values[i]);
    }
    print("\r\n");
    for (;;) {
        if (!(latest.command & REPLY)) {
            reply(latest, FAULTED, values, sizeof values);
        }
        /* No interrupt can wake a core that sleeps inside a fault handler. */
        frame_receive(&latest, NULL, 0, false);
    }
}
