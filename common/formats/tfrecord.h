/* Writing TFRecord files. common/formats/array.h reads them. */
#pragma once

#include <stdio.h>

/** Appends one record. False, with errno set, if that fails. */
bool vh_tfrecord_write(FILE *file, const void *data, size_t size);
