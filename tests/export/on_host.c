#include <stdio.h>

void run_all(void);

void put(char character)
{
    putchar(character);
}

int main(void)
{
    run_all();
    return 0;
}
