/* Tensors, shapes and lists, between Python and C. */
#include "python/native/binding.h"

#include <dlpack/dlpack.h>

void *vh_py_to_array(PyObject *list, size_t item_size, int (*convert)(PyObject *, void *),
                     size_t *count)
{
    Py_ssize_t size = PyList_Size(list);
    /* One more, zeroed, ends a list of pointers. */
    char *items = size < 0 ? NULL : vh_py_scratch(size + 1, item_size);
    for (Py_ssize_t i = 0; items && i < size; i++) {
        if (!convert(PyList_GetItem(list, i), items + i * item_size))
            return NULL;
    }
    *count = size;
    return items;
}

PyObject *vh_py_from_array(const void *items, size_t count, size_t item_size,
                           PyObject *(*convert)(const void *))
{
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = convert((const char *)items + i * item_size);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

int vh_py_to_count(PyObject *number, void *out)
{
    PyObject *integer = PyNumber_Index(number);
    if (!integer)
        return 0;
    *(uint64_t *)out = PyLong_AsUnsignedLongLong(integer);
    if (PyErr_Occurred()) {
        PyErr_Clear();
        vh_py_check(vh_fail(VH_INVALID_ARGUMENT, "a count or version must be from 0 to 2^64 - 1"));
    }
    Py_DECREF(integer);
    return !PyErr_Occurred();
}

static void drop(void *object)
{
    Py_DECREF(object);
}

int vh_py_to_path(PyObject *path, void *out)
{
    *(const char **)out = NULL;
    PyObject *encoded;
    if (path == Py_None || !PyUnicode_FSConverter(path, &encoded))
        return path == Py_None;
    vh_py_defer(drop, encoded);
    *(const char **)out = PyBytes_AsString(encoded);
    return 1;
}

static int to_text(PyObject *item, void *out)
{
    return PyArg_Parse(item, PyBytes_Check(item) ? "y" : "s", out);
}

int vh_py_to_strings(PyObject *list, void *out)
{
    size_t count;
    *(void **)out = list == Py_None ? NULL : vh_py_to_array(list, sizeof(char *), to_text, &count);
    return list == Py_None || *(void **)out;
}

PyObject *vh_py_from_string(const void *text)
{
    return PyUnicode_DecodeFSDefault(*(const char *const *)text);
}

static bool read_shape(PyObject *tuple, vh_shape *out)
{
    Py_ssize_t rank = PyTuple_Size(tuple);
    if (rank > VH_MAX_RANK)
        return vh_py_check(
            vh_fail(VH_LIMIT, "a shape has at most %d dimensions, not %zd", VH_MAX_RANK, rank));
    for (out->rank = 0; out->rank < rank && !PyErr_Occurred(); out->rank++)
        out->dims[out->rank] = PyLong_AsLongLong(PyTuple_GetItem(tuple, out->rank));
    return !PyErr_Occurred();
}

int vh_py_to_shape(PyObject *tuple, void *out)
{
    vh_shape *shape = *(vh_shape **)out = tuple == Py_None ? NULL : vh_py_scratch(1, sizeof *shape);
    return tuple == Py_None || (shape && read_shape(tuple, shape));
}

PyObject *vh_py_from_shape(const void *shape)
{
    const vh_shape *s = shape;
    PyObject *tuple = s->rank < 0 ? Py_NewRef(Py_None) : PyTuple_New(s->rank);
    for (int i = 0; tuple && i < s->rank; i++) {
        PyObject *size = PyLong_FromLongLong(s->dims[i]);
        if (!size || PyTuple_SetItem(tuple, i, size) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

int vh_py_to_box(PyObject *pair, void *out)
{
    vh_box *box = *(vh_box **)out = pair == Py_None ? NULL : vh_py_scratch(1, sizeof *box);
    PyObject *start, *size;
    vh_shape corner = {0};
    if (!box || !PyArg_ParseTuple(pair, "OO", &start, &size) || !read_shape(start, &corner) ||
        !read_shape(size, &box->size))
        return pair == Py_None;
    memcpy(box->start, corner.dims, sizeof box->start);
    return 1;
}

PyObject *vh_py_from_box(const void *box)
{
    const vh_box *b = box;
    vh_shape corner = {b->size.rank};
    memcpy(corner.dims, b->start, sizeof corner.dims);
    return Py_BuildValue("O&O&", vh_py_from_shape, &corner, vh_py_from_shape, &b->size);
}

static void free_tensor_at(void *slot)
{
    vh_tensor_free(*(vh_tensor **)slot);
}

vh_tensor **vh_py_results(size_t count)
{
    vh_tensor **results = vh_py_scratch(count, sizeof *results);
    for (size_t i = 0; results && i < count; i++)
        vh_py_defer(free_tensor_at, &results[i]);
    return results;
}

int vh_py_to_string(PyObject *item, void *out)
{
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(item, &data, &size) < 0)
        return 0;
    *(vh_string *)out = (vh_string){data, size};
    return 1;
}

static bool copy_strings(PyObject *list, const vh_shape *shape, vh_tensor **out)
{
    size_t count;
    const vh_string *strings = vh_py_to_array(list, sizeof *strings, vh_py_to_string, &count);
    if (strings && count != (size_t)vh_shape_count(shape))
        return vh_py_check(vh_fail(VH_INVALID_ARGUMENT, "the strings do not fill their shape"));
    return strings && vh_py_check(vh_tensor_from(VH_STRING, shape, strings, out));
}

/* A tensor made for one call, and the buffer that it borrows. */
typedef struct {
    vh_tensor *tensor;
    Py_buffer view;
} loan;

static void end_loan(void *data)
{
    loan *lent = data;
    vh_tensor_free(lent->tensor);
    PyBuffer_Release(&lent->view);
}

static bool borrow(PyObject *data, int access, vh_dtype dtype, const vh_shape *shape, loan *out)
{
    if (PyObject_GetBuffer(data, &out->view, access) < 0 ||
        !vh_py_check(vh_tensor_wrap(dtype, shape, out->view.buf, NULL, NULL, &out->tensor)))
        return false;
    return vh_tensor_bytes(out->tensor) == (size_t)out->view.len ||
           vh_py_check(vh_fail(VH_INVALID_ARGUMENT, "the buffer does not fill its shape"));
}

static int unpack(PyObject *packed, int access, vh_tensor **out)
{
    *out = NULL;
    if (packed == Py_None)
        return 1;
    int dtype;
    PyObject *dims, *data;
    vh_shape shape = {0};
    loan *lent = vh_py_scratch(1, sizeof *lent);
    if (!lent || !PyArg_ParseTuple(packed, "iOO", &dtype, &dims, &data) ||
        !read_shape(dims, &shape))
        return 0;
    vh_py_defer(end_loan, lent);
    bool made = dtype == VH_STRING ? copy_strings(data, &shape, &lent->tensor)
                                   : borrow(data, access, dtype, &shape, lent);
    *out = lent->tensor;
    return made;
}

int vh_py_to_tensor(PyObject *packed, void *out)
{
    return unpack(packed, PyBUF_SIMPLE, out);
}

int vh_py_to_target(PyObject *packed, void *out)
{
    return unpack(packed, PyBUF_WRITABLE, out);
}

/* A tensor's memory, lent to NumPy through the buffer protocol. */
typedef struct {
    PyObject base;
    vh_tensor *tensor;
} memory_object;

static PyTypeObject *memory_type;

static int lend_memory(PyObject *self, Py_buffer *view, int flags)
{
    const vh_tensor *tensor = ((memory_object *)self)->tensor;
    return PyBuffer_FillInfo(view, self, vh_tensor_data(tensor),
                             (Py_ssize_t)vh_tensor_bytes(tensor), 0, flags);
}

static void free_memory(PyObject *self)
{
    vh_tensor_free(((memory_object *)self)->tensor);
    PyObject_Free(self);
    Py_DECREF(memory_type);
}

static PyObject *from_string_element(const void *element)
{
    const vh_string *string = element;
    return PyBytes_FromStringAndSize(string->data, (Py_ssize_t)string->size);
}

static PyObject *from_elements(const vh_tensor *tensor)
{
    if (vh_tensor_dtype(tensor) == VH_STRING)
        return vh_py_from_array(vh_tensor_data(tensor), vh_tensor_count(tensor), sizeof(vh_string),
                                from_string_element);
    memory_object *memory = (memory_object *)PyType_GenericAlloc(memory_type, 0);
    if (memory)
        memory->tensor = vh_tensor_ref(tensor);
    return (PyObject *)memory;
}

PyObject *vh_py_from_tensor(const void *tensor)
{
    const vh_tensor *t = *(vh_tensor *const *)tensor;
    if (!t)
        Py_RETURN_NONE;
    return Py_BuildValue("iO&N", vh_tensor_dtype(t), vh_py_from_shape, vh_tensor_shape(t),
                         from_elements(t));
}

VH_PY_FUNCTION(dtype_name)
{
    int dtype;
    return PyArg_ParseTuple(args, "i", &dtype) ? PyUnicode_FromString(vh_dtype_name(dtype)) : NULL;
}

VH_PY_FUNCTION(dtype_code)
{
    const char *name;
    vh_dtype dtype;
    if (!PyArg_ParseTuple(args, "s", &name) || !vh_py_check(vh_dtype_parse(name, &dtype)))
        return NULL;
    return PyLong_FromLong(dtype);
}

/* Says what a DLPack capsule holds, which stays its own. NumPy's reader refuses bfloat16. */
VH_PY_FUNCTION(describe_dlpack)
{
    PyObject *capsule;
    const DLManagedTensor *managed =
        PyArg_ParseTuple(args, "O", &capsule) ? PyCapsule_GetPointer(capsule, "dltensor") : NULL;
    if (!managed)
        return NULL;
    const DLTensor *t = &managed->dl_tensor;
    vh_shape shape;
    vh_status status = vh_shape_set(&shape, t->ndim, t->shape);
    if (t->device.device_type != kDLCPU && t->device.device_type != kDLCUDAHost)
        status =
            vh_fail(VH_INVALID_ARGUMENT, "the tensor is on another device; move it to the CPU");
    if (!vh_py_check(status))
        return NULL;
    vh_shape strides = {t->strides ? shape.rank : -1};
    for (int i = 0; i < strides.rank; i++)
        strides.dims[i] = t->strides[i] * (t->dtype.bits / 8);
    return Py_BuildValue("(iii)KO&O&", t->dtype.code, t->dtype.bits, t->dtype.lanes,
                         (unsigned long long)(uintptr_t)t->data + t->byte_offset, vh_py_from_shape,
                         &shape, vh_py_from_shape, &strides);
}

int vh_py_add_values(PyObject *module)
{
    static PyMethodDef functions[] = {
        VH_PY_ENTRY(dtype_name), VH_PY_ENTRY(dtype_code), VH_PY_ENTRY(describe_dlpack), {0}};
    PyType_Slot slots[] = {{Py_tp_dealloc, free_memory}, {Py_bf_getbuffer, lend_memory}, {0}};
    PyType_Spec spec = {"varhold._store.Memory", sizeof(memory_object), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    memory_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return memory_type ? PyModule_AddFunctions(module, functions) : -1;
}
