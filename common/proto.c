#include "common/proto.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_BLOCK_BYTES 960
#define LARGEST_BLOCK_BYTES ((size_t)1 << 20)
#define MAX_PARSE_STACK ((size_t)192 << 10)
#define MAX_EXPANSION 256

typedef struct block {
    struct block *next;
    alignas(16) char data[];
} block;

struct vh_arena {
    block *blocks;
    char *next;
    size_t left, block_bytes;
    alignas(16) char first[FIRST_BLOCK_BYTES];
};

vh_arena *vh_arena_new(void)
{
    vh_arena *arena = g_new(vh_arena, 1);
    arena->blocks = NULL;
    arena->next = arena->first;
    arena->left = arena->block_bytes = sizeof arena->first;
    return arena;
}

void vh_arena_free(vh_arena *arena)
{
    if (!arena)
        return;
    for (block *next; arena->blocks; arena->blocks = next) {
        next = arena->blocks->next;
        free(arena->blocks);
    }
    g_free(arena);
}

static void *try_alloc(vh_arena *arena, size_t size)
{
    size = (size + 15) & ~(size_t)15;
    if (size > arena->left) {
        arena->block_bytes = MIN(2 * arena->block_bytes, LARGEST_BLOCK_BYTES);
        size_t bytes = MAX(size, arena->block_bytes);
        block *added = malloc(sizeof *added + bytes);
        if (!added)
            return NULL;
        added->next = arena->blocks;
        arena->blocks = added;
        if (bytes - size < arena->left)
            return added->data;
        arena->next = added->data;
        arena->left = bytes;
    }
    arena->next += size;
    arena->left -= size;
    return arena->next - size;
}

static void *must_alloc(vh_arena *arena, size_t size)
{
    void *memory = try_alloc(arena, size);
    if (!memory)
        g_error("out of memory for %zu bytes", size);
    return memory;
}

void *vh_arena_alloc(vh_arena *arena, size_t size)
{
    return memset(must_alloc(arena, size), 0, size);
}

void *vh_arena_copy(vh_arena *arena, const void *data, size_t size)
{
    void *copy = must_alloc(arena, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *vh_arena_strdup(vh_arena *arena, const char *text)
{
    return vh_arena_copy(arena, text, strlen(text) + 1);
}

void *vh_proto_new(vh_arena *arena, const ProtobufCMessageDescriptor *type)
{
    void *message = must_alloc(arena, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

typedef struct {
    vh_arena *arena;
    uintptr_t stack_top;
    size_t budget;
    bool refused;
} parse_limits;

/* protobuf-c recurses without limit, but allocates at each level and stops cleanly on NULL. */
static void *limited_alloc(void *context, size_t size)
{
    parse_limits *limits = context;
    size_t depth = limits->stack_top - (uintptr_t)__builtin_frame_address(0);
    void *memory = NULL;
    if (depth <= MAX_PARSE_STACK && size <= limits->budget) {
        limits->budget -= size;
        memory = try_alloc(limits->arena, size);
    }
    limits->refused |= !memory;
    return memory;
}

static void free_with_arena(void *, void *)
{
}

vh_status vh_proto_parse(vh_arena *arena, const ProtobufCMessageDescriptor *type, const void *data,
                         size_t size, void *out)
{
    parse_limits limits = {arena, (uintptr_t)__builtin_frame_address(0),
                           size * MAX_EXPANSION + LARGEST_BLOCK_BYTES};
    ProtobufCAllocator allocator = {limited_alloc, free_with_arena, &limits};
    void *message = protobuf_c_message_unpack(type, &allocator, size, data);
    memcpy(out, &message, sizeof message);
    if (message)
        return VH_OK;
    if (limits.refused)
        return vh_fail(VH_LIMIT, "the %s nests too deeply or is too large", type->short_name);
    return vh_fail(VH_CORRUPT, "truncated, damaged or no %s at all", type->short_name);
}

ProtobufCBinaryData vh_proto_pack(vh_arena *arena, const void *message)
{
    ProtobufCBinaryData packed = {.len = protobuf_c_message_get_packed_size(message)};
    packed.data = must_alloc(arena, packed.len);
    protobuf_c_message_pack(message, packed.data);
    return packed;
}

void *vh_proto_copy(vh_arena *arena, const void *message)
{
    ProtobufCBinaryData packed = vh_proto_pack(arena, message);
    void *copy;
    if (vh_proto_parse(arena, ((const ProtobufCMessage *)message)->descriptor, packed.data,
                       packed.len, &copy) != VH_OK)
        g_error("%s", vh_last_error());
    return copy;
}
