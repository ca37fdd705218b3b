#pragma once

#include <array>
#include <cstdarg>
#include <cstddef>
#include <cstdint>

// The part of QNN's C interface that we call, declared by us for LP64. The names are ours; the layouts are asserted.
// Every byte that we do not name has to be zero, so there is no implicit padding where QNN might read.
namespace hexlm::qnn {

using Status = uint64_t;
using Handle = void*;

enum class TensorRole : uint32_t { Input = 0, Output = 1, Internal = 3, Static = 4 };

enum class DataType : uint32_t {
  I32 = 0x032,
  U32 = 0x132,
  F16 = 0x216,
  F32 = 0x232,
  SignedQ8 = 0x308,
  SignedQ16 = 0x316,
  SignedQ32 = 0x332,
  UnsignedQ8 = 0x408,
  UnsignedQ16 = 0x416,
  Bool = 0x508,
};

/// real = scale * (stored + offset)
struct ScaleOffset {
  float scale;
  int32_t offset;
};

struct PerAxis {
  int32_t axis;
  uint32_t count;
  const ScaleOffset* pairs;
};

struct BlockExpansion {
  int32_t axis = 0;
  uint32_t unused = 0;
  const ScaleOffset* pairs = nullptr;
  uint32_t blocks_per_channel = 0;
  uint32_t scale_bits = 4;
  uint64_t storage = 0;  // a byte for each block scale
  const uint8_t* block_scales = nullptr;
};
static_assert(sizeof(BlockExpansion) == 40 && offsetof(BlockExpansion, block_scales) == 32);

struct Quantization {
  enum class Kind : uint32_t { PerTensor = 0, PerAxis = 1, Blockwise = 5, None = 0x7FFFFFFF };
  uint32_t defined = 0x7FFFFFFF;
  Kind kind = Kind::None;
  union {
    std::array<uint64_t, 4> zeros = {};
    ScaleOffset per_tensor;
    PerAxis per_axis;
    const BlockExpansion* blockwise;
  };
};
static_assert(sizeof(Quantization) == 40);

struct TensorRecord {
  uint64_t version = 1;
  uint64_t id = 0;  // written by QNN, which knows a tensor by it
  const char* name = nullptr;
  TensorRole role = TensorRole::Internal;
  uint32_t format = 0;
  DataType type = DataType::F32;
  uint32_t unused = 0;
  Quantization quantization;
  uint32_t rank = 0;
  uint32_t unused_too = 0;
  const uint32_t* dims = nullptr;
  uint64_t is_registered = 0;
  const void* data = nullptr;  // or the handle of registered memory
  uint64_t data_bytes = 0;
  std::array<uint64_t, 3> version_2 = {};
};
static_assert(sizeof(TensorRecord) == 144 && offsetof(TensorRecord, quantization) == 40 &&
              offsetof(TensorRecord, dims) == 88 && offsetof(TensorRecord, data) == 104);

struct Parameter {
  struct Scalar {
    uint64_t type;
    uint64_t bits;
  };
  uint64_t is_tensor = 0;
  const char* name = nullptr;
  union {
    TensorRecord tensor = {};
    Scalar scalar;
  };
};
static_assert(sizeof(Parameter) == 160);

/// Passed by value, which x86-64 and AArch64 do differently.
struct OpConfig {
  uint64_t version = 1;
  const char* name = nullptr;
  const char* package = "qti.aisw";
  const char* type = nullptr;
  uint64_t parameter_count = 0;
  const Parameter* parameters = nullptr;
  uint64_t input_count = 0;
  const TensorRecord* inputs = nullptr;
  uint64_t output_count = 0;
  const TensorRecord* outputs = nullptr;
};
static_assert(sizeof(OpConfig) == 80);

/// A backend's own setting, for a device, a context or a graph.
struct Setting {
  uint32_t option = 0;
  uint32_t at_4 = 0;
  uint32_t at_8 = 0;
  uint32_t at_12 = 0;
  std::array<uint64_t, 5> rest = {};
};

struct SettingLink {
  uint64_t option = 0;
  const Setting* setting = nullptr;
};

/// Ends with a null.
using SettingList = const SettingLink* const*;

struct Event {
  enum Type : uint32_t { Cycles = 2006, HvxThreads = 8001 };
  uint32_t type = 0;
  uint32_t unit = 0;
  uint64_t value = 0;
  const char* label = nullptr;
};

/// A tensor's place in memory that is shared with the DSP.
struct SharedPlace {
  uint64_t kind = 1;
  uint64_t total_bytes = 0;
  int32_t descriptor = -1;
  uint32_t unused = 0;
  uint64_t offset = 0;
};
static_assert(sizeof(SharedPlace) == 32);

struct MemoryRecord {
  uint64_t rank = 0;
  const uint32_t* dims = nullptr;
  uint64_t unused = 0;
  DataType type = DataType::F32;
  uint32_t kind = 2;
  const SharedPlace* place = nullptr;
  uint64_t unused_too = 0;
};
static_assert(sizeof(MemoryRecord) == 48 && offsetof(MemoryRecord, place) == 32);

/// An option's number, and its values.
using PowerSetting = std::array<uint32_t, 17>;

struct PowerFunctions {
  uint64_t kind;
  Status (*create_id)(uint32_t device, uint32_t core, uint32_t* id);
  Status (*destroy_id)(uint32_t id);
  Status (*set)(uint32_t id, const PowerSetting* const* settings);  // which end with a null
};

struct ChipInfo {
  uint32_t kind;
  uint64_t vtcm_megabytes;
  uint32_t soc;
};

struct HardwareDevice {
  std::array<uint64_t, 4> unused;
  const ChipInfo* chip;
};

struct PlatformInfo {
  uint64_t version;
  uint32_t device_count;
  const HardwareDevice* devices;
};

using Version = std::array<uint32_t, 3>;
using Slot = void (*)();

struct Provider {
  uint32_t id;
  const char* name;
  Version core_version;
  Version htp_version;
  std::array<Slot, 49> slots;
};
static_assert(offsetof(Provider, slots) == 40);

struct SystemProvider {
  uint32_t id;
  const char* name;
  Version version;
  std::array<Slot, 4> slots;
};
static_assert(offsetof(SystemProvider, slots) == 32);

struct GraphDetail {
  uint32_t version;
  uint64_t spill_fill_bytes;
  uint32_t vtcm_bytes;
  uint64_t unused;
  uint64_t hvx_threads;
};
static_assert(offsetof(GraphDetail, hvx_threads) == 32);

struct GraphInfo {
  uint32_t version;
  const char* name;
  uint32_t input_count;
  const TensorRecord* inputs;
  uint32_t output_count;
  const TensorRecord* outputs;
  std::array<uint64_t, 3> unused;
  const GraphDetail* detail;  // from version 3
  uint64_t unused_too;
};
static_assert(sizeof(GraphInfo) == 88 && offsetof(GraphInfo, detail) == 72);

struct BlobMetadata {
  uint32_t version;
  uint32_t htp;
};

/// Version 3.
struct BinaryInfo {
  uint64_t version;
  uint32_t backend_id;
  const char* build_id;
  std::array<uint64_t, 9> unused;
  uint32_t graph_count;
  const GraphInfo* graphs;
  std::array<uint64_t, 2> unused_too;
  const BlobMetadata* metadata;
  uint32_t soc;
};
static_assert(offsetof(BinaryInfo, graph_count) == 96 && offsetof(BinaryInfo, soc) == 136);

/// Versions 1 and 2.
struct EarlyBinaryInfo {
  std::array<uint64_t, 15> as_in_version_3;
  uint32_t graph_count;
  const GraphInfo* graphs;
};

/// A function's place in a provider's table, and its arguments. Each returns a Status.
template <size_t kSlot, class... Args>
struct Function {
  const char* name;

  template <class Table>
  Status operator()(const Table& provider, Args... args) const {
    return reinterpret_cast<Status (*)(Args...)>(std::get<kSlot>(provider.slots))(args...);
  }
};

using LogCallback = void (*)(const char* format, uint32_t level, uint64_t time, va_list arguments);

// clang-format off
inline constexpr Function<1, Handle, SettingList, Handle*> kBackendCreate{"backendCreate"};
inline constexpr Function<4, const char**> kBackendBuildId{"backendGetBuildId"};
inline constexpr Function<7, Handle, OpConfig> kValidateOp{"backendValidateOpConfig"};
inline constexpr Function<8, Handle> kBackendFree{"backendFree"};
inline constexpr Function<9, Handle, Handle, SettingList, Handle*> kContextCreate{"contextCreate"};
inline constexpr Function<11, Handle, uint64_t*> kBinarySize{"contextGetBinarySize"};
inline constexpr Function<12, Handle, void*, uint64_t, uint64_t*> kBinary{"contextGetBinary"};
inline constexpr Function<13, Handle, Handle, SettingList, const void*, uint64_t, Handle*, Handle>
    kContextFromBinary{"contextCreateFromBinary"};
inline constexpr Function<14, Handle, Handle> kContextFree{"contextFree"};
inline constexpr Function<15, Handle, const char*, SettingList, Handle*> kGraphCreate{"graphCreate"};
inline constexpr Function<18, Handle, OpConfig> kAddNode{"graphAddNode"};
inline constexpr Function<19, Handle, Handle, Handle> kFinalize{"graphFinalize"};
inline constexpr Function<20, Handle, const char*, Handle*> kGraphRetrieve{"graphRetrieve"};
inline constexpr Function<21, Handle, const TensorRecord*, uint32_t, TensorRecord*, uint32_t, Handle, Handle>
    kExecute{"graphExecute"};
inline constexpr Function<24, Handle, TensorRecord*> kTensorCreate{"tensorCreateGraphTensor"};
inline constexpr Function<25, LogCallback, uint32_t, Handle*> kLogCreate{"logCreate"};
inline constexpr Function<27, Handle> kLogFree{"logFree"};
inline constexpr Function<28, Handle, uint32_t, Handle*> kProfileCreate{"profileCreate"};
inline constexpr Function<30, Handle, const uint64_t**, uint32_t*> kProfileEvents{"profileGetEvents"};
inline constexpr Function<31, uint64_t, const uint64_t**, uint32_t*> kSubEvents{"profileGetSubEvents"};
inline constexpr Function<32, uint64_t, Event*> kEventData{"profileGetEventData"};
inline constexpr Function<34, Handle> kProfileFree{"profileFree"};
inline constexpr Function<35, Handle, const MemoryRecord*, uint32_t, Handle*> kMemoryRegister{"memRegister"};
inline constexpr Function<36, const Handle*, uint32_t> kMemoryDeregister{"memDeRegister"};
inline constexpr Function<37, Handle, const PlatformInfo**> kPlatformInfo{"deviceGetPlatformInfo"};
inline constexpr Function<38, Handle, const PlatformInfo*> kPlatformInfoFree{"deviceFreePlatformInfo"};
inline constexpr Function<39, const PowerFunctions**> kPowerFunctions{"deviceGetInfrastructure"};
inline constexpr Function<40, Handle, SettingList, Handle*> kDeviceCreate{"deviceCreate"};
inline constexpr Function<43, Handle> kDeviceFree{"deviceFree"};

inline constexpr Function<0, Handle*> kSystemCreate{"systemContextCreate"};
inline constexpr Function<2, Handle, const void*, uint64_t, const BinaryInfo**> kSystemMetadata{"systemContextGetMetaData"};
inline constexpr Function<3, Handle> kSystemFree{"systemContextFree"};
// clang-format on

}  // namespace hexlm::qnn
