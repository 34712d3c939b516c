/* `wc -l FILE`, as the WASI command of the manual's examples. */
#include <stdio.h>

int main(int argc, char **argv) {
    FILE *file = argc == 3 ? fopen(argv[2], "r") : NULL;
    if (!file)
        return 1;
    int lines = 0;
    for (int byte; (byte = getc(file)) != EOF;)
        lines += byte == '\n';
    printf("%d\n", lines);
    return fclose(file) != 0;
}
