/* What the parts of the firmware offer each other. */
#ifndef FIRMWARE_H
#define FIRMWARE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "board.h"
#include "registers.h"

/* clock.c. What went wrong in start-up, in the order of PROBLEMS in tinysec/run/protocol.py. */
enum { NO_SUPPLY = 1, NO_VOLTAGE = 2, NO_OSCILLATOR = 4, NO_PLL = 8 };
uint32_t clock_start(bool supply_ready);
uint32_t clock_hz(void);
/* Bounded. Returns whether the masked register came to hold the value. */
bool wait_for(uint32_t address, uint32_t mask, uint32_t value);
void clock_enable(uint32_t gate, uint32_t bit);

/* core.c and stopwatch.S */
typedef int32_t routine_t(const void *row);
void core_start(void);
void core_start_counter(void);
/* Returns whether the counter counts real cycles. */
bool core_calibrate_counter(void);
/* The cycles of one call, less those of calling a routine that does nothing. */
int32_t core_time(routine_t *routine, const void *row, uint32_t *cycles);

/* io.c. A pin is its port times 16 plus its number. */
#define PIN(port, number) (((port) - 'A') * 16 + (number))
#define NO_PIN (-1)
void io_start(void);
void led_set(int pin, bool lit);
void uart_put(uint8_t byte);
uint8_t uart_get(bool may_sleep);

/* frame.c. docs/internals/protocol.md describes the protocol. */
typedef struct {
    uint32_t crc; /* of all that follows */
    uint8_t command;
    uint8_t status;
    uint16_t sequence;
    uint32_t position;
} header_t;
/* Waits for a frame with a good CRC. Returns its body's size; what exceeds `room` is dropped. */
size_t frame_receive(header_t *header, uint8_t *body, size_t room, bool may_sleep);
void frame_send(header_t *header, const void *body, size_t size);

/* main.c, entered from startup.S */
void run(bool supply_ready) __attribute__((noreturn));
void report_fault(uint32_t lr, uint32_t pc, uint32_t exception) __attribute__((noreturn));

#endif
