/* Short ways to make, change and check float32 variables whose elements are all alike. */
#pragma once

#include "common/tensor.h"
#include "tests/support/testing.h"
#include "worker/client/variable/handle.h"

vh_tensor *filled_with(float value, const vh_shape *shape);

/** A vector of `length` zeros in `partitions` slices. */
vh_variable *given_variable(vh_client *client, const char *name, int64_t length, int partitions);
vh_variable *found(vh_client *client, const char *name);

vh_status add_to_all(const vh_variable *variable, float amount, unsigned flags);
vh_status assign_to_all(const vh_variable *variable, float value, unsigned flags);

/** The value that every element has. Fails the test if they differ. */
float uniform_value(const vh_tensor *tensor);
float value_of(const vh_variable *variable);

/** Creates `count` pairs of zeros, named "layer0" and so on. */
void given_layers(vh_client *client, int count);

/** Sets every element of the variables, and publishes them as "weights". */
vh_status set_all_and_publish(vh_client *client, const vh_variable_list *list, float value);

/** Reads the variables at once, and gives the value that all their elements have. */
vh_status value_of_all(const vh_variable_list *list, float *out);

/** vh_client_open(). */
vh_client *open_store(const char *dir);
