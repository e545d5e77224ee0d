#include <nanobind/nanobind.h>

#include <cstring>

#include "bindings/buffers.h"
#include "bindings/spans.h"
#include "cpu.h"
#include "streaming.h"

namespace nb = nanobind;

// Each adds a submodule.
void bind_augment(nb::module_& core);
void bind_compressed(nb::module_& core);
void bind_counter_rng(nb::module_& core);
void bind_csv(nb::module_& core);
void bind_example(nb::module_& core);
void bind_expr(nb::module_& core);
void bind_float_images(nb::module_& core);
void bind_framing(nb::module_& core);
void bind_image(nb::module_& core);
void bind_json_lines(nb::module_& core);
void bind_mindrecord_decode(nb::module_& core);
void bind_mindrecord_encode(nb::module_& core);
void bind_positions(nb::module_& core);
void bind_tar(nb::module_& core);
void bind_text(nb::module_& core);
void bind_padding(nb::module_& core);

namespace {

using feedline::InputArray;

void copy_spans(InputArray<uint8_t> data, InputArray<int64_t> starts, InputArray<int64_t> sizes,
                nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu> out,
                InputArray<int64_t> places) {
  nb::gil_scoped_release released;
  const std::vector<feedline::Span> spans = feedline::payloads_in(data, starts, sizes);
  if (places.size() != spans.size()) throw std::invalid_argument("starts and places differ in length");
  for (size_t i = 0; i < spans.size(); ++i) {
    const size_t place = places.data()[i], size = spans[i].size;
    if (place > out.size() || size > out.size() - place)
      throw std::invalid_argument("a place is outside `out`");
    // Short spans end before the CPU has begun to follow them.
    if (const size_t next = i + 2; next < spans.size() && spans[next].size < 4096) {
      for (size_t at = 0; at < spans[next].size; at += feedline::kLine) {
        feedline::prefetch(spans[next].data, at);
        feedline::prefetch(out.data(), places.data()[next] + at);
      }
    }
    if (size) std::memmove(out.data() + place, spans[i].data, size);
  }
}

}  // namespace

NB_MODULE(_core, core) {
  // Daemon threads may still hold our objects when the interpreter exits.
  nb::set_leak_warnings(false);
  feedline::import_numpy();
  core.def("empty", [](size_t nbytes) { return feedline::to_array(feedline::Buffer(nbytes)); });
  core.def("recycle_for", &feedline::recycle_for);
  core.def("idle_bytes", &feedline::idle_bytes);
  // Converting `out` would write into a copy of it.
  core.def("copy_spans", &copy_spans, nb::arg(), nb::arg(), nb::arg(), nb::arg().noconvert(), nb::arg());
  core.def("set_row", &feedline::set_row, nb::arg(), nb::arg(), nb::arg().none());
  core.def("force_portable", &feedline::force_portable);
  core.def("use_vector_paths", &feedline::use_vector_paths);
  bind_augment(core);
  bind_compressed(core);
  bind_counter_rng(core);
  bind_csv(core);
  bind_example(core);
  bind_expr(core);
  bind_float_images(core);
  bind_framing(core);
  bind_image(core);
  bind_json_lines(core);
  bind_mindrecord_decode(core);
  bind_mindrecord_encode(core);
  bind_positions(core);
  bind_tar(core);
  bind_text(core);
  bind_padding(core);
}
