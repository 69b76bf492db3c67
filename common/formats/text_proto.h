/* Protobuf's text format, for any message that protobuf-c describes. */
#pragma once

#include "common/proto.h"

/**
 * Like vh_proto_parse(), for text. A field that the schema lacks is an error, except inside a
 * message with no fields at all, whose contents are skipped. An int32 may be spelled as one of
 * TensorFlow's element types, such as DT_FLOAT.
 *
 * @retval VH_CORRUPT The message gives the line and the cause.
 * @retval VH_LIMIT   It nests more than 100 deep.
 */
VH_NODISCARD vh_status vh_text_proto_parse(vh_arena *arena, const ProtobufCMessageDescriptor *type,
                                           const char *text, size_t size, void *out);
