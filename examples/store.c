/*
 * Fits a line with Adam on the server. Run it again on the same directory, and it goes on.
 *
 *     cc store.c -lvarhold -o store && ./store DIRECTORY
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <varhold/variable.h>

static void check(vh_status status)
{
    if (status != VH_OK) {
        fprintf(stderr, "store: %s\n", vh_last_error());
        exit(1);
    }
}

/* The gradient of the squared error against y = 3x + 1. */
static void find_gradient(const float line[2], float gradient[2])
{
    gradient[0] = gradient[1] = 0;
    for (int i = -10; i <= 10; i++) {
        float x = (float)i / 10, error = line[0] * x + line[1] - (3 * x + 1);
        gradient[0] += error * x / 21;
        gradient[1] += error / 21;
    }
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: store DIRECTORY\n", stderr);
        return 2;
    }
    /* For running servers: vh_client_connect("a:7070,b:7070", NULL, &client). */
    vh_client *client;
    check(vh_client_open(argv[1], NULL, &client));

    vh_optimizer adam = vh_optimizer_defaults(VH_ADAM);
    adam.lr = 0.1;
    vh_variable_spec spec = {
        .name = "line", .dtype = VH_FLOAT32, .shape = *VH_SHAPE(2), .optimizer = &adam};
    vh_variable *variable;
    check(vh_client_create(client, &spec, NULL, 0, &variable));

    /* Tensors over our own memory, so that reads land in it and pushes come from it. */
    float line[2] = {0}, gradient[2] = {0};
    vh_tensor *line_tensor, *gradient_tensor;
    check(vh_tensor_wrap(VH_FLOAT32, &spec.shape, line, NULL, NULL, &line_tensor));
    check(vh_tensor_wrap(VH_FLOAT32, &spec.shape, gradient, NULL, NULL, &gradient_tensor));
    for (int step = 0; step < 200; step++) {
        check(vh_variable_read(variable, &line_tensor));
        find_gradient(line, gradient);
        check(vh_variable_push(variable, NULL, gradient_tensor, VH_NO_WAIT));
    }
    check(vh_client_flush(client)); /* Every push is now on disk. */

    vh_variable_state state;
    check(vh_variable_stat(variable, &state));
    check(vh_variable_read(variable, &line_tensor));
    printf("y = %.2f x + %.2f after %" PRIu64 " steps\n", line[0], line[1], state.steps);

    vh_tensor_free(line_tensor);
    vh_tensor_free(gradient_tensor);
    vh_variable_free(variable);
    check(vh_client_close(client));
    return 0;
}
