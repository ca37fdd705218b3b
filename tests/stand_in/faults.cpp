// Makes QNN go wrong, for the tests that plant faults. Most change what Qualcomm's real compiler is given, in ways that
// no static graph can express, and leave the outcome to it.
//
//   STAND_IN_FAULT      what goes wrong: the names are below
//   STAND_IN_AT         the node or the tensor; with commas, nodes that must all be in the graph
//   STAND_IN_CRASHES    besides the fault: where that node is "alone" in a graph, or "exposed" among others
//   STAND_IN_UNCHECKED  if set, the validator passes everything
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdarg>
#include <deque>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "proxy.hpp"

namespace stand_in {
namespace {

struct Op {
  std::array<uint64_t, 10> words;
};
using Tensor = std::array<char, kTensorBytes>;
using LogCallback = void (*)(const char*, uint32_t, uint64_t, va_list);

bool is(const char* fault) { return setting("FAULT") == fault; }

std::string name_of(Op op) {
  const std::string name = at<const char*>(&op, 8);
  return name.substr(0, name.find(":conv"));
}

template <class T>
T* keep(std::vector<T> values) {
  static std::deque<std::vector<T>> kept;
  return kept.emplace_back(std::move(values)).data();
}

template <class T>
void transpose(T* values, size_t rows, size_t columns) {
  const std::vector<T> before(values, values + rows * columns);
  for (size_t i = 0; i < before.size(); ++i) values[i % columns * rows + i / columns] = before[i];
}

void spoil_blocks(Pointer expansion, uint32_t inputs, uint32_t channels) {
  auto& blocks = at<uint32_t>(expansion, 16);
  auto*& scales = at<uint8_t*>(expansion, 32);
  if (is("transposed_block_scales")) transpose(scales, channels, blocks);
  if (is("half_the_blocks")) blocks /= 2;
  if (is("one_block_short")) --blocks;
  if (is("beyond_int8")) {
    for (uint8_t& scale : std::span(scales, size_t{channels} * blocks)) scale *= 2;
    for (size_t i = 0; i < channels; ++i) at<float>(at<Pointer>(expansion, 8), 8 * i) /= 2;
  }
  if (const std::string fault = setting("FAULT"); fault.starts_with("blocks_of_")) {
    const uint32_t size = std::stoi(fault.substr(fault.rfind('_') + 1));
    std::vector<uint8_t> same;
    for (size_t first = 0; first < size_t{channels} * inputs; first += size)
      same.push_back(scales[first * blocks / inputs]);
    blocks = inputs / size;
    scales = keep(same);
  }
}

void spoil_weight(Pointer tensor) {
  uint32_t* dims = at<uint32_t*>(tensor, 88);
  const uint32_t inputs = dims[2];
  const uint32_t channels = dims[3];
  const std::span values(at<int8_t*>(tensor, 104), size_t{inputs} * channels);
  const bool has_blocks = at<uint32_t>(tensor, 44) == 5;
  Pointer pairs = has_blocks ? at<Pointer>(at<Pointer>(tensor, 48), 8) : at<Pointer>(tensor, 56);
  for (size_t i = 0; is("scale") && i < channels; ++i) at<float>(pairs, 8 * i) *= 0.9F;
  if (has_blocks) spoil_blocks(at<Pointer>(tensor, 48), inputs, channels);
  if (is("unsigned")) {
    for (int8_t& value : values) value = static_cast<int8_t>(value + 8);
  }
  if (is("fewer_inputs")) {
    dims[2] /= 2;
    at<uint32_t>(tensor, 112) /= 2;
    if (has_blocks) at<uint32_t>(at<Pointer>(tensor, 48), 16) /= 2;
  }
  if (is("out_in") || is("fully_connected")) {
    transpose(values.data(), inputs, channels);
    std::swap(dims[2], dims[3]);
  }
  if (is("fully_connected")) {
    at<uint32_t>(tensor, 80) = 2;
    at<uint32_t*>(tensor, 88) += 2;
    (has_blocks ? at<int32_t>(at<Pointer>(tensor, 48), 0) : at<int32_t>(tensor, 48)) = 0;
  }
}

Status (*inner_create_tensor)(void*, Pointer);
Status create_tensor(void* graph, Pointer tensor) {
  const std::string name = at<const char*>(tensor, 16);
  if (name == setting("AT") + ":conv:weight") spoil_weight(tensor);
  if (name == setting("AT") && is("no_encoding")) at<uint32_t>(tensor, 40) = at<uint32_t>(tensor, 44) = INT32_MAX;
  for (size_t i = 0; name == setting("AT") + ":conv:bias" && is("bias_unit") && i < *at<uint32_t*>(tensor, 88); ++i) {
    at<int32_t*>(tensor, 104)[i] *= 4;
    at<float>(at<Pointer>(tensor, 56), 8 * i) /= 4;
  }
  return inner_create_tensor(graph, tensor);
}

Status (*inner_validate)(void*, Op);
Status validate(void* backend, Op op) {
  const bool is_rewritten = is("fully_connected") && setting("AT") == name_of(op);
  return is_rewritten || !setting("UNCHECKED").empty() ? 0 : inner_validate(backend, op);
}

Status (*inner_add_node)(void*, Op);

/// Select(mask == 0, scores, 0) in the place of scores + mask. With the lowest score for the 0, QNN gets it right at
/// every shape that was tried here, so the fault that is reported of Select has to be played.
Status add_select(void* graph, Op op) {
  const Tensor* operands = at<Tensor*>(&op, 56);
  const auto derive = [&](Tensor tensor, const char* suffix, uint32_t role) {
    const std::string name = setting("AT") + suffix;
    at<char*>(&tensor, 16) = keep(std::vector(name.c_str(), name.c_str() + name.size() + 1));
    at<uint32_t>(&tensor, 8) = at<uint32_t>(&tensor, 96) = 0;
    at<uint32_t>(&tensor, 24) = role;
    return tensor;
  };
  const auto filled = [&](const Tensor& like, const char* suffix, uint16_t stored) {
    Tensor tensor = derive(like, suffix, 4);
    const uint32_t* dims = at<uint32_t*>(&tensor, 88);
    const uint32_t size = dims[1] * dims[2] * dims[3];
    at<uint16_t*>(&tensor, 104) = keep(std::vector(size, stored));
    at<uint32_t>(&tensor, 112) = 2 * size;
    inner_create_tensor(graph, tensor.data());
    return tensor;
  };
  Tensor seen = derive(operands[1], ":seen", 3);
  at<uint32_t>(&seen, 32) = 0x508;
  at<uint32_t>(&seen, 40) = at<uint32_t>(&seen, 44) = INT32_MAX;
  inner_create_tensor(graph, seen.data());
  Op equal = op;
  at<char*>(&equal, 8) = at<char*>(&seen, 16);
  at<const char*>(&equal, 24) = "ElementWiseEqual";
  at<Tensor*>(&equal, 56) = keep<Tensor>({operands[1], filled(operands[1], ":zero", UINT16_MAX)});
  at<Tensor*>(&equal, 72) = &seen;
  inner_add_node(graph, equal);
  at<const char*>(&op, 24) = "ElementWiseSelect";
  at<uint32_t>(&op, 48) = 3;
  at<Tensor*>(&op, 56) = keep<Tensor>(
      {seen, operands[0], filled(operands[0], ":none", static_cast<uint16_t>(-at<int32_t>(at<Pointer>(&op, 56), 52)))});
  return inner_add_node(graph, op);
}

std::map<void*, int> marked_nodes;  // for each graph
std::set<void*> have_other_nodes;
std::set<void*> expose_marked_node;

bool is_marked(void* graph) { return marked_nodes[graph] > std::ranges::count(setting("AT"), ','); }

Status add_node(void* graph, Op op) {
  if (!lists(setting("AT"), name_of(op))) {
    have_other_nodes.insert(graph);
    return inner_add_node(graph, op);
  }
  if (at<uint32_t>(at<Pointer>(&op, 72), 24) == 1) expose_marked_node.insert(graph);
  if (is("select")) return add_select(graph, op);
  if (is("fully_connected")) {
    at<const char*>(&op, 24) = "FullyConnected";
    at<uint32_t>(&op, 32) = 0;
  }
  if (!is("fail_on_lpbq") || at<uint32_t>(at<Pointer>(&op, 56), kTensorBytes + 44) == 5) ++marked_nodes[graph];
  return inner_add_node(graph, op);
}

LogCallback log_callback = nullptr;
Status (*inner_create_log)(LogCallback, uint32_t, void**);
Status create_log(LogCallback callback, uint32_t level, void** handle) {
  return inner_create_log(log_callback = callback, level, handle);
}

void log_error(const char* format, ...) {  // NOLINT(cert-dcl50-cpp): QNN's callback takes a va_list
  va_list arguments;
  va_start(arguments, format);
  log_callback(format, 1, 0, arguments);
  va_end(arguments);
}

void* last_context = nullptr;
Status (*inner_create_graph)(void*, const char*, void*, void**);
Status note_context(void* context, const char* name, void* settings, void** graph) {
  return inner_create_graph(last_context = context, name, settings, graph);
}

Status (*inner_finalize)(void*, void*, void*);
Status finalize(void* graph, void* profile, void* signal) {
  if (is_marked(graph) && is("crash")) std::raise(SIGSEGV);
  if (expose_marked_node.contains(graph) &&
      setting("CRASHES") == (have_other_nodes.contains(graph) ? "exposed" : "alone"))
    std::raise(SIGSEGV);
  while (is_marked(graph) && is("hang")) ::pause();
  if (is_marked(graph) && is("fail_on_lpbq")) {
    log_error("ERROR:no properties registered for q::%s", "GroupedConv2d_w_scale");
    return 1002;
  }
  const Status status = inner_finalize(graph, profile, signal);
  uint64_t size = 0;
  if (is("early_size")) htp.call(11, last_context, &size);
  return status;
}

Status (*inner_execute)(void*, Pointer, uint32_t, Pointer, uint32_t, void*, void*);
Status spoil_execution(void* graph, Pointer inputs, uint32_t input_count, Pointer outputs, uint32_t output_count,
                       void* profile, void* signal) {
  if (is_marked(graph) && is("crash_in_execution")) std::raise(SIGSEGV);
  const Status status = inner_execute(graph, inputs, input_count, outputs, output_count, profile, signal);
  for (Pointer tensor = outputs; tensor < outputs + output_count * kTensorBytes; tensor += kTensorBytes) {
    if (!is("blank_output") || setting("AT") != at<const char*>(tensor, 16)) continue;
    const bool is_registered = at<uint32_t>(tensor, 96) == 1;
    const uint32_t* dims = at<uint32_t*>(tensor, 88);
    Pointer data = is_registered ? at<Mapping*>(tensor, 104)->data() : at<Pointer>(tensor, 104);
    std::memset(data, 0x70, size_t{dims[2]} * dims[3] * ((at<uint32_t>(tensor, 32) & 0xFF) == 8 ? 1 : 2));
  }
  return status;
}

Status (*inner_create_device)(void*, void*, void**);
Status create_device(void* log, void* settings, void** device) {
  return inner_create_device(log, is("no_soc") ? nullptr : settings, device);
}

/// A byte in the first stretch that is as varied as weights are, if the binary has the graph AT.
Status (*inner_write_binary)(void*, Pointer, uint64_t, uint64_t*);
Status write_binary(void* context, Pointer buffer, uint64_t room, uint64_t* size) {
  const Status status = inner_write_binary(context, buffer, room, size);
  constexpr size_t kStretch = 1024;
  if (!is("flipped_byte") || std::string_view(buffer, *size).find(setting("AT")) == std::string::npos) return status;
  Pointer next = buffer;
  while (next + 2 * kStretch < buffer + *size && std::set(next, next + kStretch).size() < 200) next += kStretch;
  next[kStretch / 2] ^= 0x44;
  return status;
}

Status (*inner_load)(void*, void*, void*, void*, uint64_t, void**, void*);
Status load(void* backend, void* device, void* settings, void* blob, uint64_t size, void** context, void* profile) {
  if (is("crash_in_loading")) std::raise(SIGKILL);
  return inner_load(backend, device, settings, blob, size, context, profile);
}

Status (*inner_read_metadata)(void*, void*, uint64_t, Pointer*);
Status lose_graph(void* handle, void* blob, uint64_t size, Pointer* info) {
  const Status status = inner_read_metadata(handle, blob, size, info);
  if (status == 0 && is("lost_graph")) --at<uint32_t>(*info, 96);
  return status;
}

}  // namespace

void plant_in_htp() {
  htp.wrap(7, validate, inner_validate);
  htp.wrap(12, write_binary, inner_write_binary);
  htp.wrap(13, load, inner_load);
  htp.wrap(15, note_context, inner_create_graph);
  htp.wrap(18, add_node, inner_add_node);
  htp.wrap(19, finalize, inner_finalize);
  htp.wrap(21, spoil_execution, inner_execute);
  htp.wrap(24, create_tensor, inner_create_tensor);
  htp.wrap(25, create_log, inner_create_log);
  htp.wrap(40, create_device, inner_create_device);
}

void plant_in_metadata() { metadata.wrap(2, lose_graph, inner_read_metadata); }

}  // namespace stand_in
