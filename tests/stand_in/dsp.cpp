// The DSP's rules, as Qualcomm documents them.
//
// - A protection domain has 3.75 GB. A context goes into the first with room for its binary, each graph's VTCM and
//   2 MiB, the spill-fill buffer, and a copy of each tensor that was compiled for plain memory.
// - Registering a buffer maps its whole allocation into the context's domain. The handle serves only that context, and
//   must go before it.
// - After a restart, all that the DSP held answers 1007 until it is freed, and votes are forgotten.
//
//   STAND_IN_DOMAINS   how many there are; 4 by default
//   STAND_IN_RESTARTS  the launches during which it restarts, counted from 1, with commas
//   STAND_IN_FAULT     killed_in_load, ended_in_load, refused_vote, or no_link (after a restart)
#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "proxy.hpp"

namespace stand_in {
namespace {

constexpr uint64_t kDomainBytes = 3'750'000'000;
constexpr Status kNoDomain = 1002;
constexpr Status kRestarted = 1007;

struct Loaded {
  void* backend = nullptr;
  uint64_t bytes = 0;
  uint64_t shared_spill_bytes = 0;
  int domain = 0;
  bool is_stale = false;
  std::unique_ptr<char> hollow;                                 // its handle
  std::map<std::pair<int, uint64_t>, const Mapping*> mappings;  // by descriptor and offset
};

struct Dsp {
  std::map<void*, Loaded> contexts;
  std::map<void*, void*> homes;  // of the graphs
  std::set<uint32_t> votes;
  std::set<uint32_t> high_votes;
  uint32_t next_vote = 7;
  uint32_t polling = 0;
  int launches = 0;

  /// With `more` loaded or mapped there.
  uint64_t used_in(int domain, uint64_t spill_bytes = 0, const Mapping* more = nullptr) const {
    uint64_t bytes = 0;
    std::map<int, uint64_t> allocations;
    if (more != nullptr) allocations[more->descriptor] = more->bytes;
    for (const auto& [handle, context] : contexts) {
      if (context.domain != domain || context.is_stale) continue;
      bytes += context.bytes;
      spill_bytes = std::max(spill_bytes, context.shared_spill_bytes);
      for (const auto& entry : context.mappings) allocations[entry.first.first] = entry.second->bytes;
    }
    for (const auto& entry : allocations) bytes += entry.second;
    return bytes + spill_bytes;
  }

  void restart() {
    log("restart");
    for (auto& entry : contexts) entry.second.is_stale = true;
    votes = high_votes = {};
    polling = 0;
  }
} dsp;

struct Needs {
  uint64_t bytes = 0;
  uint64_t buffer_bytes = 0;  // of each graph's tensors, as if none were shared
};

Needs needs_of(void* blob, uint64_t size) {
  Pointer info = describe_hollow(blob, size);
  void* reader = nullptr;
  metadata.call(0, &reader);
  if (info == nullptr) metadata.call(2, reader, blob, size, &info);
  Needs needs = {size};
  for (size_t index = 0; info != nullptr && index < at<uint32_t>(info, 96); ++index) {
    Pointer graph = at<Pointer>(info, 104) + index * kGraphBytes;
    needs.bytes += at<uint32_t>(at<Pointer>(graph, 72), 16) + (2 << 20);
    for (const size_t side : {16, 32}) {
      for (size_t i = 0; i < at<uint32_t>(graph, side); ++i) {
        Pointer tensor = at<Pointer>(graph, side + 8) + i * kTensorBytes;
        needs.buffer_bytes += bytes_of(tensor);
        if (at<uint32_t>(tensor, 96) == 0) needs.bytes += bytes_of(tensor);
      }
    }
  }
  metadata.call(3, reader);
  return needs;
}

Status load_context(void* backend, void* device, Pointer* settings, void* blob, uint64_t size, void** context,
                    void* profile) {
  if (setting("FAULT") == "killed_in_load") std::raise(SIGKILL);
  if (setting("FAULT") == "ended_in_load") std::raise(SIGTERM);
  if (std::ranges::any_of(dsp.contexts,
                          [&](const auto& entry) { return entry.second.is_stale && entry.second.backend == backend; }))
    return kRestarted;
  std::map<uint32_t, Pointer> options;
  for (; settings != nullptr && *settings != nullptr; ++settings)
    options[at<uint32_t>(at<Pointer>(*settings, 8), 0)] = at<Pointer>(*settings, 8);

  const Needs needs = needs_of(blob, size);
  Loaded loaded = {backend, needs.bytes, options.contains(2) ? at<uint64_t>(options[2], 16) : 0};
  uint64_t room = options.contains(6) && at<uint8_t>(options[6], 8) == 1 ? needs.buffer_bytes : 0;
  if (options.contains(17)) room = std::min(room, at<uint64_t>(options[17], 8) << 20);
  const int domains = setting("DOMAINS").empty() ? 4 : std::stoi(setting("DOMAINS"));
  while (dsp.used_in(loaded.domain, loaded.shared_spill_bytes) + needs.bytes + room > kDomainBytes) {
    if (++loaded.domain == domains) return kNoDomain;
  }

  if (describe_hollow(blob, size) != nullptr) {
    *context = (loaded.hollow = std::make_unique<char>()).get();
  } else if (const Status status = htp.call(13, backend, device, nullptr, blob, size, context, profile)) {
    return status;
  }
  log("load", *context, options.contains(2) ? at<void*>(options[2], 8) : nullptr, loaded.shared_spill_bytes);
  log("placed", loaded.domain, dsp.high_votes.empty() ? "slowly" : "quickly");
  dsp.contexts[*context] = std::move(loaded);
  return 0;
}

Status free_context(void* context, void* profile) {
  log("unload", context);
  const auto loaded = dsp.contexts.extract(context);
  if (loaded && !loaded.mapped().mappings.empty()) std::abort();
  std::erase_if(dsp.homes, [&](const auto& entry) { return entry.second == context; });
  return loaded && loaded.mapped().hollow ? 0 : htp.call(14, context, profile);
}

Status retrieve_graph(void* context, const char* name, void** graph) {
  *graph = context;
  const Status status = dsp.contexts.at(context).hollow ? 0 : htp.call(20, context, name, graph);
  if (status == 0) dsp.homes[*graph] = context;
  return status;
}

Status register_memory(void* context, Pointer record, uint32_t count, Mapping** handle) {
  Pointer place = at<Pointer>(record, 32);
  if (count != 1 || at<uint32_t>(record, 28) != 2 || at<uint32_t>(place, 0) != 1) return 8000;
  Loaded& loaded = dsp.contexts.at(context);
  if (loaded.is_stale) return kRestarted;
  Mapping mapping = {nullptr,
                     at<uint64_t>(place, 8),
                     at<uint64_t>(place, 24),
                     bytes_of(at<uint32_t>(record, 24), at<uint32_t*>(record, 8), at<uint32_t>(record, 0)),
                     context,
                     at<int32_t>(place, 16)};
  if (loaded.mappings.contains({mapping.descriptor, mapping.offset})) return 8002;
  if (dsp.used_in(loaded.domain, 0, &mapping) > kDomainBytes) return 8003;
  void* start = ::mmap(nullptr, mapping.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, mapping.descriptor, 0);
  if (start == MAP_FAILED) return 8003;
  mapping.start = static_cast<Pointer>(start);
  loaded.mappings[{mapping.descriptor, mapping.offset}] = *handle = new Mapping(mapping);
  log("register", context, mapping.descriptor, mapping.offset);
  return 0;
}

Status deregister_memory(Mapping** handles, uint32_t count) {
  for (const Mapping* mapping : std::span(handles, count)) {
    dsp.contexts.at(mapping->context).mappings.erase({mapping->descriptor, mapping->offset});
    ::munmap(mapping->start, mapping->bytes);
    delete mapping;
    log("deregister");
  }
  return 0;
}

/// Copies of the tensors, which the simulator can take. It counts those that were plain already.
std::vector<char> in_plain_memory(Pointer tensors, uint32_t count, void* context, int& unregistered) {
  std::vector<char> copies(tensors, tensors + count * kTensorBytes);
  for (Pointer tensor = copies.data(); tensor < copies.data() + copies.size(); tensor += kTensorBytes) {
    if (std::exchange(at<uint32_t>(tensor, 96), 0) != 1) {
      ++unregistered;
      continue;
    }
    const Mapping& mapping = *at<Mapping*>(tensor, 104);
    if (mapping.context != context || bytes_of(tensor) > mapping.tensor_bytes ||
        mapping.offset + mapping.tensor_bytes > mapping.bytes)
      std::abort();
    at<Pointer>(tensor, 104) = mapping.data();
    at<uint32_t>(tensor, 112) = bytes_of(tensor);
  }
  return copies;
}

Status execute(void* graph, Pointer inputs, uint32_t input_count, Pointer outputs, uint32_t output_count, void* profile,
               void* signal) {
  void* context = dsp.homes.contains(graph) ? dsp.homes[graph] : nullptr;  // or it was compiled here
  if (context != nullptr && dsp.contexts[context].is_stale) return kRestarted;
  int unregistered = 0;
  std::vector<char> in = in_plain_memory(inputs, input_count, context, unregistered);
  std::vector<char> out = in_plain_memory(outputs, output_count, context, unregistered);
  if (lists(setting("RESTARTS"), std::to_string(++dsp.launches))) {
    for (Pointer tensor = out.data(); tensor < out.data() + out.size(); tensor += kTensorBytes)
      std::memset(at<Pointer>(tensor, 104), 0x55, bytes_of(tensor) / 2);
    dsp.restart();
    return setting("FAULT") == "no_link" ? 1011 : kRestarted;
  }
  log("execute", unregistered, graph, !dsp.high_votes.empty() && dsp.polling > 0 ? "quickly" : "slowly");
  if (context != nullptr && dsp.contexts[context].hollow) return 0;
  return htp.call(21, graph, in.data(), input_count, out.data(), output_count, profile, signal);
}

Status create_power_id(uint32_t /*device*/, uint32_t /*core*/, uint32_t* id) {
  dsp.votes.insert(*id = dsp.next_vote++);
  log("vote");
  return 0;
}

Status destroy_power_id(uint32_t id) {
  log("release", id);
  dsp.high_votes.erase(id);
  return dsp.votes.erase(id) > 0 ? 0 : kRestarted;
}

Status set_power(uint32_t id, Pointer* settings) {
  if (!dsp.votes.contains(id)) return kRestarted;
  for (; *settings != nullptr; ++settings) {
    const auto field = [&](size_t offset) { return at<uint32_t>(*settings, offset); };
    if (field(0) == 1 && setting("FAULT") == "refused_vote") return 1000;
    if (field(0) == 1) log("clocks", *dsp.high_votes.insert(id).first, field(4), field(16), field(44), field(60));
    if (field(0) == 3) log("polling", dsp.polling = field(4));
  }
  return 0;
}

Status infrastructure(void** table) {
  static std::array<void*, 5> functions = {nullptr, reinterpret_cast<void*>(create_power_id),
                                           reinterpret_cast<void*>(destroy_power_id),
                                           reinterpret_cast<void*>(set_power)};
  *table = functions.data();
  return 0;
}

}  // namespace

void attach_dsp() {
  htp.replace(13, load_context);
  htp.replace(14, free_context);
  htp.replace(20, retrieve_graph);
  htp.replace(21, execute);
  htp.replace(35, register_memory);
  htp.replace(36, deregister_memory);
  htp.replace(39, infrastructure);
}

}  // namespace stand_in
