/*
 * safetensors: the size of a JSON header, the header, and the tensors with no gaps.
 *
 * The format has no checksums, so our header starts with VH_SAFETENSORS_LEAD and CRC32Cs in hex:
 * first that of the header after it, then each tensor's, in the header's order. A tool that copies
 * the metadata to other tensors does not write the space in the lead, and so voids them.
 */
#pragma once

#define VH_SAFETENSORS_METADATA "__metadata__"
#define VH_SAFETENSORS_CHECKSUMS "varhold.crc32c"
#define VH_SAFETENSORS_MANIFEST "varhold.manifest"
#define VH_SAFETENSORS_LEAD "{\"" VH_SAFETENSORS_METADATA "\":{\"" VH_SAFETENSORS_CHECKSUMS "\": \""
#define VH_SAFETENSORS_CRC_DIGITS 8
#define VH_SAFETENSORS_MAX_HEADER 100000000
