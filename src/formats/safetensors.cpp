#include "formats/safetensors.hpp"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/strings.hpp"
#include "formats/stored.hpp"

// A file is the length of its header as a u64, the header in JSON, and then the tensors, with no holes between them.
namespace hexlm {
namespace {

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr const char* kMetadataKey = "__metadata__";

struct HeaderEntry {
  DType dtype;
  Shape shape;
  Extent extent;
};

std::string_view header_text(const Bytes& file) {
  if (file.size() <= kLengthBytes) {
    throw Error("the file is cut off: it has only {} bytes", file.size()).with_hint("download or copy it again.");
  }
  if (file.text()[kLengthBytes] != '{') throw Error("this is not a safetensors file: it has no JSON header");
  uint64_t length = 0;
  std::memcpy(&length, file.data(), kLengthBytes);
  if (length > kMaxHeaderBytes) {
    throw Error("the header claims {}; the limit is {}", format_bytes(length), format_bytes(kMaxHeaderBytes));
  }
  check_extents({{kLengthBytes, length, "the header"}}, file.size());
  return file.text().substr(kLengthBytes, length);
}

std::vector<int64_t> counts_at(const Json& entry, const char* key) {
  const auto is_count = [](const Json& item) { return item.is_number_unsigned() && item.get<int64_t>() >= 0; };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_count)) {
    throw Error("{} must be a list of whole numbers, none negative", key);
  }
  return list->get<std::vector<int64_t>>();
}

HeaderEntry parse_header_entry(const std::string& name, const Json& entry, uint64_t data_start) try {
  if (name.size() > kMaxTensorNameBytes) throw Error("the name is over the limit of {} bytes", kMaxTensorNameBytes);
  const auto type = entry.find("dtype");
  if (type == entry.end() || !type->is_string()) throw Error("dtype must be a string");
  const DType dtype = dtype_named(type->get_ref<const std::string&>());

  Shape shape = counts_at(entry, "shape");
  if (shape.size() > kMaxTensorRank) throw Error("the rank is {}; the limit is {}", shape.size(), kMaxTensorRank);
  const int64_t size = element_count(shape) * static_cast<int64_t>(size_of(dtype));

  const std::vector<int64_t> offsets = counts_at(entry, "data_offsets");
  if (offsets.size() != 2) throw Error("data_offsets must be a start and an end");
  if (offsets[1] - offsets[0] != size) {
    throw Error("{} {} takes {} bytes, but data_offsets gives it {}", name_of(dtype), format_shape(shape), size,
                offsets[1] - offsets[0]);
  }
  return {dtype, std::move(shape), {data_start + offsets[0], static_cast<uint64_t>(size), name}};
} catch (const Error& error) {
  throw error.within(name.substr(0, 200));
}

TensorMap parse_tensors(const Bytes& file) {
  const std::string_view text = header_text(file);
  const uint64_t data_start = kLengthBytes + text.size();
  Json header = parse_json(text, "the header");
  header.erase(kMetadataKey);
  if (header.size() > kMaxTensorsPerFile) {
    throw Error("the file lists {} tensors; the limit is {}", header.size(), kMaxTensorsPerFile);
  }

  std::vector<HeaderEntry> entries;
  std::vector<Extent> extents;
  uint64_t accounted = data_start;
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    entries.push_back(parse_header_entry(name, entry, data_start));
    extents.push_back(entries.back().extent);
    accounted += extents.back().size;
  }
  check_extents(std::move(extents), file.size());
  // A download that was resumed at the wrong place looks like this, and its weights are wrong.
  if (accounted != file.size()) {
    throw Error("{} bytes belong to no tensor", file.size() - accounted).with_hint("download or copy the file again.");
  }

  TensorMap tensors;
  for (const auto& [dtype, shape, extent] : entries) {
    tensors[extent.name] = {dtype, shape, aligned_for(dtype, file.slice(extent.begin, extent.size))};
  }
  return tensors;
}

// The format allows no padding between tensors, so only their order can align them: each group's sizes are
// multiples of what every later group needs.
std::vector<const TensorMap::value_type*> in_aligned_order(const TensorMap& tensors) {
  const auto alignment = [](const TensorMap::value_type* item) {
    return item->second.data.size() % kAlignment == 0 ? kAlignment : size_of(item->second.dtype);
  };
  std::vector<const TensorMap::value_type*> order;
  for (const auto& item : tensors) order.push_back(&item);
  std::stable_sort(order.begin(), order.end(), [&](auto* a, auto* b) { return alignment(a) > alignment(b); });
  return order;
}

}  // namespace

TensorMap read_safetensors(const fs::path& path) { return parse_safetensors(map_file(path), path.string()); }

TensorMap parse_safetensors(const Bytes& file, std::string_view source) {
  refuse_impostor(file, source);
  return within(source, [&] { return parse_tensors(file); });
}

void write_safetensors(const fs::path& path, const TensorMap& tensors, AtomicFile::Readers readers) {
  const auto order = in_aligned_order(tensors);
  Json header = Json::object();
  uint64_t offset = 0;
  for (const auto* item : order) {
    const auto& [name, tensor] = *item;
    const size_t size = tensor.data.size();
    if (name == kMetadataKey) throw Error("cannot write {}: the name {} is reserved", path.string(), name);
    if (size != element_count(tensor.shape) * size_of(tensor.dtype)) {
      throw Error("cannot write {}: {} is {} {}, but holds {} bytes", path.string(), name, name_of(tensor.dtype),
                  format_shape(tensor.shape), size);
    }
    header[name] = {
        {"dtype", name_of(tensor.dtype)}, {"shape", tensor.shape}, {"data_offsets", {offset, offset + size}}};
    offset += size;
  }
  std::string text = format_json(header, -1);
  text.resize(round_up(kLengthBytes + text.size(), kAlignment) - kLengthBytes, ' ');
  const uint64_t length = text.size();

  AtomicFile file(path, readers);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(text);
  for (const auto* item : order) {
    file.write(item->second.data.span());
    item->second.data.page_out();
  }
  file.commit();
}

}  // namespace hexlm
