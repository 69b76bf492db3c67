#include "common/formats/input.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

/* Up to this size bytes are copied into memory, where a change to the file cannot reach them. */
#define IN_MEMORY_BYTES ((size_t)64 << 20)
#define STEP_BYTES ((size_t)256 << 10)

vh_status vh_fail_errno(const char *action, const char *path)
{
    int code = errno;
    vh_status status = code == ENOENT ? VH_NOT_FOUND : code == ENOMEM ? VH_NO_MEMORY : VH_IO;
    return vh_fail(status, "cannot %s '%s': %s", action, path, g_strerror(code));
}

vh_status vh_input_open(const char *path, int *fd, uint64_t *size)
{
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*fd < 0)
        return vh_fail_errno("open", path);
    struct stat info;
    if (fstat(*fd, &info) != 0 || !S_ISREG(info.st_mode)) {
        close(*fd);
        *fd = -1;
        return vh_fail(VH_INVALID_ARGUMENT, "'%s' is not a regular file", path);
    }
    *size = info.st_size;
    return VH_OK;
}

vh_status vh_input_read(int fd, const char *path, uint64_t offset, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (got == 0)
            return vh_fail(VH_CORRUPT, "'%s' is truncated", path);
        if (got < 0 && errno != EINTR)
            return vh_fail_errno("read", path);
        done += MAX(got, 0);
    }
    return VH_OK;
}

static void unmap(void *context)
{
    vh_span *mapping = context;
    munmap(mapping->data, mapping->size);
    g_free(mapping);
}

static vh_status map(int fd, const char *path, size_t size, vh_span *out)
{
    vh_span mapping = {NULL, mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0), size};
    if (mapping.data == MAP_FAILED)
        return vh_fail_errno("map", path);
    mapping.owner = vh_buffer_wrap(mapping.data, unmap, g_memdup2(&mapping, sizeof mapping));
    *out = mapping;
    return VH_OK;
}

static vh_status drain(int fd, const char *path, vh_span *out)
{
    g_auto(vh_spool) spool = {0};
    g_autofree char *step = g_malloc(STEP_BYTES);
    for (ssize_t got; (got = read(fd, step, STEP_BYTES)) != 0;) {
        if (got < 0 && errno != EINTR)
            return vh_fail_errno("read", path);
        VH_TRY(vh_spool_append(&spool, step, MAX(got, 0)));
    }
    return vh_spool_finish(&spool, out);
}

static vh_status load_open_file(int fd, const char *path, vh_span *out)
{
    struct stat info;
    if (fstat(fd, &info) != 0)
        return vh_fail_errno("read", path);
    if (S_ISFIFO(info.st_mode))
        return drain(fd, path, out);
    if (!S_ISREG(info.st_mode))
        return vh_fail(VH_INVALID_ARGUMENT, "'%s' is %s", path,
                       S_ISDIR(info.st_mode) ? "a folder, not a file" : "neither file nor pipe");
    if ((size_t)info.st_size > IN_MEMORY_BYTES)
        return map(fd, path, info.st_size, out);
    VH_TRY(vh_span_new(info.st_size, out));
    return vh_input_read(fd, path, 0, out->data, out->size);
}

vh_status vh_input_load(const char *path, vh_span *out)
{
    *out = (vh_span){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return vh_fail_errno("open", path);
    vh_status status = load_open_file(fd, path, out);
    close(fd);
    if (status != VH_OK)
        vh_span_clear(out);
    return status;
}

static bool starts_with(const vh_span *bytes, const char *mark)
{
    return bytes->size >= strlen(mark) && memcmp(bytes->data, mark, strlen(mark)) == 0;
}

static vh_status inflate_all(z_stream *stream, const vh_span *bytes, vh_spool *spool)
{
    g_autofree unsigned char *step = g_malloc(STEP_BYTES);
    const unsigned char *end = (unsigned char *)bytes->data + bytes->size;
    stream->next_in = (unsigned char *)bytes->data;
    for (;;) {
        stream->avail_in = MIN(end - stream->next_in, 1 << 30);
        stream->next_out = step;
        stream->avail_out = STEP_BYTES;
        int result = inflate(stream, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END)
            return vh_fail(VH_CORRUPT, "the gzip data is %s",
                           result == Z_BUF_ERROR ? "truncated" : "damaged");
        VH_TRY(vh_spool_append(spool, step, STEP_BYTES - stream->avail_out));
        if (result == Z_STREAM_END && stream->next_in == end)
            return VH_OK;
        if (result == Z_STREAM_END)
            inflateReset(stream); /* Another member follows, as `cat a.gz b.gz` makes. */
    }
}

vh_status vh_input_gunzip(vh_span *bytes)
{
    if (!starts_with(bytes, "\x1f\x8b\x08"))
        return VH_OK;
    z_stream stream = {0};
    if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK)
        return vh_fail(VH_NO_MEMORY, "out of memory for gzip");
    g_auto(vh_spool) spool = {0};
    vh_status status = inflate_all(&stream, bytes, &spool);
    inflateEnd(&stream);
    VH_TRY(status);
    vh_span_clear(bytes);
    return vh_spool_finish(&spool, bytes);
}

vh_status vh_input_decode_text(vh_span *bytes)
{
    if (starts_with(bytes, "\xef\xbb\xbf")) {
        bytes->data += 3;
        bytes->size -= 3;
    } else if (starts_with(bytes, "\xff\xfe") || starts_with(bytes, "\xfe\xff")) {
        gsize size = 0;
        char *text =
            g_convert(bytes->data, (gssize)bytes->size, "UTF-8", "UTF-16", NULL, &size, NULL);
        if (!text)
            return vh_fail(VH_CORRUPT, "the text is marked as UTF-16, but is not");
        vh_span_clear(bytes);
        *bytes = (vh_span){vh_buffer_wrap(text, g_free, text), text, size};
    }
    return VH_OK;
}

bool vh_path_ends_in(const char *path, const char *ending)
{
    size_t size = strlen(path), tail = strlen(ending);
    return size >= tail && g_ascii_strcasecmp(path + size - tail, ending) == 0;
}

static vh_status spill(vh_spool *spool, const void *data, size_t size)
{
    if (!spool->spilled) {
        g_autofree char *path = g_build_filename(g_get_tmp_dir(), "varhold-XXXXXX", NULL);
        spool->fd = mkostemp(path, O_CLOEXEC);
        if (spool->fd < 0)
            return vh_fail_errno("make a scratch file in", g_get_tmp_dir());
        spool->spilled = true;
        unlink(path);
    }
    for (size_t done = 0; done < size;) {
        ssize_t put = write(spool->fd, (const char *)data + done, size - done);
        if (put < 0 && errno != EINTR)
            return vh_fail_errno("write a scratch file in", g_get_tmp_dir());
        done += MAX(put, 0);
    }
    return VH_OK;
}

vh_status vh_spool_append(vh_spool *spool, const void *data, size_t size)
{
    if (!spool->recent)
        spool->recent = g_byte_array_sized_new(64);
    spool->size += size;
    if (spool->recent->len + size <= IN_MEMORY_BYTES) {
        g_byte_array_append(spool->recent, data, size);
        return VH_OK;
    }
    VH_TRY(spill(spool, spool->recent->data, spool->recent->len));
    g_byte_array_set_size(spool->recent, 0);
    return spill(spool, data, size);
}

vh_status vh_spool_finish(vh_spool *spool, vh_span *out)
{
    VH_TRY(vh_spool_append(spool, "", 0));
    if (spool->spilled) {
        VH_TRY(spill(spool, spool->recent->data, spool->recent->len));
        VH_TRY(map(spool->fd, "the scratch file", spool->size, out));
    } else {
        void *data = g_byte_array_free(g_steal_pointer(&spool->recent), false);
        *out = (vh_span){vh_buffer_wrap(data, g_free, data), data, spool->size};
    }
    vh_spool_clear(spool);
    return VH_OK;
}

void vh_spool_clear(vh_spool *spool)
{
    if (spool->recent)
        g_byte_array_unref(spool->recent);
    if (spool->spilled)
        close(spool->fd);
    *spool = (vh_spool){0};
}
