#include "bindings/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
// The oldest NumPy that may load the module. Left unset, it rises with the release that it is built against.
#define NPY_TARGET_VERSION NPY_1_24_API_VERSION
#include <numpy/arrayobject.h>

#include <cstring>

namespace nb = nanobind;

namespace feedline {
namespace {

static_assert(sizeof(long) == 8 && sizeof(npy_intp) == 8, "feedline needs a 64-bit system");

nb::object checked(PyObject* made) {
  if (!made) throw nb::python_error();
  return nb::steal(made);
}

PyArrayObject* array_of(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

PyArray_Descr* dtype_of(char type) {
  return reinterpret_cast<PyArray_Descr*>(
      checked(reinterpret_cast<PyObject*>(PyArray_DescrFromType(type))).release().ptr());
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

nb::object make_array(Buffer&& buffer, char type, const int64_t* shape, size_t axes) {
  if (!buffer.data()) buffer.room(8);
  auto* held = new Buffer(std::move(buffer));
  nb::capsule owner(held, [](void* pointer) noexcept { delete static_cast<Buffer*>(pointer); });
  nb::object array = checked(PyArray_NewFromDescr(&PyArray_Type, dtype_of(type), axes,
                                                  reinterpret_cast<const npy_intp*>(shape), nullptr,
                                                  held->data(), NPY_ARRAY_CARRAY, nullptr));
  if (PyArray_SetBaseObject(array_of(array), owner.release().ptr())) throw nb::python_error();
  if (static_cast<size_t>(PyArray_NBYTES(array_of(array))) > held->size())
    throw std::logic_error("an array is larger than its buffer");
  return array;
}

nb::object make_object_array(size_t size, PyObject**& slots) {
  const npy_intp shape = size;
  nb::object array = checked(PyArray_SimpleNew(1, &shape, NPY_OBJECT));
  slots = static_cast<PyObject**>(PyArray_DATA(array_of(array)));
  return array;
}

bool set_row(nb::handle given_rows, size_t index, nb::handle given_value) {
  if (!PyArray_CheckExact(given_rows.ptr()) || !PyArray_CheckExact(given_value.ptr())) return false;
  PyArrayObject *rows = array_of(given_rows), *value = array_of(given_value);
  const int axes = PyArray_NDIM(value);
  if (PyArray_DESCR(rows) != PyArray_DESCR(value) || !PyArray_ISNUMBER(value) || !PyArray_ISWRITEABLE(rows) ||
      !PyArray_IS_C_CONTIGUOUS(rows) || !PyArray_IS_C_CONTIGUOUS(value) || PyArray_NDIM(rows) != axes + 1 ||
      !PyArray_CompareLists(PyArray_DIMS(rows) + 1, PyArray_DIMS(value), axes) ||
      index >= static_cast<size_t>(PyArray_DIM(rows, 0))) {
    return false;
  }
  const size_t size = PyArray_NBYTES(value);
  const ReleasedFor released(size);
  std::memmove(PyArray_BYTES(rows) + index * size, PyArray_DATA(value), size);
  return true;
}

Contents::Contents(nb::handle array, char type)
    : owner(checked(PyArray_FromAny(array.ptr(), dtype_of(type), 0, 0, NPY_ARRAY_IN_ARRAY, nullptr))) {
  PyArrayObject* own = array_of(owner);
  bytes = {static_cast<const uint8_t*>(PyArray_DATA(own)), static_cast<size_t>(PyArray_NBYTES(own))};
  pinned_ = bytes.size;
  for (PyObject* base = owner.ptr(); base;) {
    if (PyArray_Check(base)) {
      pinned_ = std::max<size_t>(pinned_, PyArray_NBYTES(array_of(base)));
      base = PyArray_BASE(array_of(base));
    } else if (PyMemoryView_Check(base)) {
      base = PyMemoryView_GET_BASE(base);
    } else {
      if (PyBytes_Check(base) || PyByteArray_Check(base)) pinned_ = std::max<size_t>(pinned_, Py_SIZE(base));
      break;
    }
  }
}

nb::tuple as_tuple(PackedText&& packed, nb::handle source) {
  const int64_t count = packed.extents.size() / sizeof(Extent);
  return nb::make_tuple(data_of(packed, source), make_array(std::move(packed.extents), 'l', {count, 2}));
}

nb::object data_of(PackedText& packed, nb::handle source) {
  const int64_t size = packed.data.size();
  return packed.borrowed ? nb::borrow(source) : make_array(std::move(packed.data), 'B', {size});
}

}  // namespace feedline
