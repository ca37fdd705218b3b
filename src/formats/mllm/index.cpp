#include "formats/mllm/index.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.hpp"
#include "formats/stored.hpp"

namespace hexlm {
namespace {

constexpr int32_t kMagicOfVersion1 = 20012;
constexpr int32_t kMagicOfVersion2 = 0x519A;

struct MllmType {
  uint32_t code;
  std::string_view name;
  std::optional<DType> dtype;
  const GgmlBlock* blocks = nullptr;
};

constexpr auto kMllmTypes = std::to_array<MllmType>({
    {0, "F32", DType::F32},
    {1, "F16", DType::F16},
    {128, "BF16", DType::BF16},
    {16, "I8", DType::I8},
    {17, "I16", DType::I16},
    {18, "I32", DType::I32},
    {132, "I64", DType::I64},
    {129, "U8", DType::U8},
    {130, "U16", DType::U16},
    {131, "U32", DType::U32},
    {2, "Q4_0", {}, &kGgmlQ4_0},
    {8, "Q8_0", {}, &kGgmlQ8_0},
    {12, "Q4_K", {}, &kGgmlQ4_K},
    {14, "Q6_K", {}, &kGgmlQ6_K},
    // The rest are here only to be refused by name.
    {3, "Q4_1"},
    {15, "Q8_K"},
    {23, "Q3_K"},
    {24, "Q2_K"},
    {19, "Q4_0_4_4, packed for one kind of CPU"},
    {20, "Q4_0_4_8, packed for one kind of CPU"},
    {21, "Q4_0_8_8, packed for one kind of CPU"},
    {22, "Q8_0_4_4, packed for one kind of CPU"},
    {134, "bytes packed for KleidiAI's kernels"},
});

struct MllmRecord {
  Extent extent;
  uint32_t type = 0;
  std::optional<Shape> shape;
};

/// Reads packed fields one after another.
class FieldReader {
 public:
  FieldReader(std::string_view bytes, uint64_t at) : bytes_(bytes), at_(at) {}

  uint64_t position() const { return at_; }

  std::string_view take(uint64_t size) {
    if (at_ > bytes_.size() || size > bytes_.size() - at_) {
      throw Error("the file is cut off: it ends after {} bytes, inside its list of tensors", bytes_.size())
          .with_hint("download or copy it again.");
    }
    at_ += size;
    return bytes_.substr(at_ - size, size);
  }

  template <class T>
  T next() {
    T value;
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }

 private:
  std::string_view bytes_;
  uint64_t at_;
};

void check_tensor_count(uint64_t count) {
  if (count > kMaxTensorsPerFile) throw Error("the file lists more tensors than the limit of {}", kMaxTensorsPerFile);
}

std::vector<MllmRecord> records_of_version_1(std::string_view file) {
  FieldReader reader(file, sizeof(kMagicOfVersion1));
  const auto index_size = reader.next<uint64_t>();
  const uint64_t start = reader.position();
  std::vector<MllmRecord> records;
  while (reader.position() - start < index_size) {
    const auto length = reader.next<uint32_t>();
    if (length > kMaxTensorNameBytes) throw Error("a name has {} bytes; the limit is {}", length, kMaxTensorNameBytes);
    if (length == 0) break;  // room that the writer reserved and did not use
    MllmRecord& record = records.emplace_back();
    record.extent.name = reader.take(length);
    record.extent.size = reader.next<uint64_t>();
    record.extent.begin = reader.next<uint64_t>();
    record.type = reader.next<uint32_t>();
    check_tensor_count(records.size());
  }
  return records;
}

MllmRecord next_descriptor(FieldReader& reader) {
  MllmRecord record;
  reader.next<uint32_t>();  // its number
  record.type = reader.next<uint32_t>();
  record.extent.size = reader.next<uint64_t>();
  record.extent.begin = reader.next<uint64_t>();
  const auto rank = reader.next<uint64_t>();
  const auto dimensions = reader.next<std::array<int32_t, 16>>();
  const std::string_view name = reader.take(256);
  record.extent.name = name.substr(0, name.find('\0'));
  if (rank > dimensions.size())
    throw Error("{} has rank {}; the limit is {}", record.extent.name, rank, dimensions.size());
  record.shape.emplace(dimensions.begin(), dimensions.begin() + rank);
  return record;
}

std::vector<MllmRecord> records_of_version_2(std::string_view file) {
  FieldReader header(file, sizeof(kMagicOfVersion2));
  const auto version = header.next<int32_t>();
  if (version != 2) throw Error("the file is of version {}; hexlm reads versions 1 and 2", version);
  header.take(512);  // the model's name
  const auto count = header.next<uint32_t>();
  check_tensor_count(count);
  FieldReader reader(file, header.next<uint64_t>());
  std::vector<MllmRecord> records;
  while (records.size() < count) records.push_back(next_descriptor(reader));
  return records;
}

bool is_bookkeeping(std::string_view name) {
  const auto contains = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  return contains("_qdq.") || contains("_observer.") || contains("mllm_max_sin_embedding") ||
         contains("mllm_max_cos_embedding");
}

MllmTensor tensor_of(const MllmRecord& record, const Bytes& file) try {
  const auto* type = std::ranges::find(kMllmTypes, record.type, &MllmType::code);
  if (type == kMllmTypes.end() || (!type->dtype && type->blocks == nullptr)) {
    throw Error("hexlm cannot read mllm's type {} ({})", record.type, type == kMllmTypes.end() ? "unknown" : type->name)
        .with_hint("start from the original checkpoint.");
  }
  const uint64_t size = record.extent.size;
  const size_t unit = type->dtype ? size_of(*type->dtype) : type->blocks->bytes;
  const auto count = static_cast<int64_t>(size / unit * (type->dtype ? 1 : type->blocks->values));
  const Shape shape = record.shape.value_or(Shape{count});
  if (size % unit != 0 || element_count(shape) != count) {
    throw Error("{} {} cannot take {} bytes", type->name, format_shape(shape), size);
  }
  return {type->name, type->dtype, type->blocks, shape, file.slice(record.extent.begin, size)};
} catch (const Error& error) {
  throw error.within(record.extent.name);
}

}  // namespace

Tensor MllmTensor::plain() const { return {*dtype, shape, aligned_for(*dtype, data)}; }

bool has_mllm_magic(std::string_view start) {
  if (start.size() < sizeof(int32_t)) return false;
  const auto magic = FieldReader(start, 0).next<int32_t>();
  return magic == kMagicOfVersion1 || magic == kMagicOfVersion2;
}

MllmIndex parse_mllm_index(const Bytes& file) {
  const auto magic = FieldReader(file.text(), 0).next<int32_t>();
  if (!has_mllm_magic(file.text()))
    throw Error("this is not an .mllm file: it begins with {:#x}", static_cast<uint32_t>(magic));
  MllmIndex index{.has_shapes = magic == kMagicOfVersion2};
  const auto records = index.has_shapes ? records_of_version_2(file.text()) : records_of_version_1(file.text());

  std::vector<Extent> extents(records.size());
  std::ranges::transform(records, extents.begin(), &MllmRecord::extent);
  check_extents(std::move(extents), file.size());
  for (const MllmRecord& record : records) {
    const std::string& name = record.extent.name;
    if (is_bookkeeping(name)) continue;
    if (!index.tensors.emplace(name, tensor_of(record, file)).second) throw Error("{} is listed twice", name);
  }
  return index;
}

}  // namespace hexlm
