#include "package/proof/records.hpp"

#include "base/error.hpp"

namespace hexlm {
namespace {

constexpr std::array<std::string_view, Probes::kKinds> kKindNames = {"streams", "cached", "added"};
constexpr const char* kKnownRows = "known_rows";
constexpr const char* kKnownLimits = "known_rows.limits";

Readings read_readings(const TensorMap& tensors, const std::string& name) {
  const auto floats = [&](const std::string& key) {
    return tensors.contains(key) ? values_named<float>(tensors, key, DType::F32) : std::vector<float>();
  };
  Readings readings = {floats(name), floats(name + ".sizes"), floats(name + ".limits")};
  const size_t count = readings.sizes.empty() ? 0 : readings.sketches.size() / Probes::kSketchSize;
  if (readings.sizes.size() != count || readings.limits.size() != 2 * count)
    throw Error("the sizes and limits of its {} do not fit them", name);
  return readings;
}

}  // namespace

Probes Probes::read(const fs::path& path) {
  const TensorMap tensors = read_safetensors(path);
  return within(path.string(), [&] {
    Probes probes;
    for (int kind = 0; kind < kKinds; ++kind)
      probes.readings[kind] = read_readings(tensors, std::string(kKindNames[kind]));
    if (tensors.contains("picture")) {
      probes.picture = Image::from_tensor(tensors.at("picture"));
    } else {
      probes.logits = Recording::from_tensors(tensors);
    }
    if (const auto known = tensors.find(kKnownRows); known != tensors.end()) {
      probes.known_chunks = leading_rows(probes.logits.script);
      probes.known_rows.assign(known->second.data.span().begin(), known->second.data.span().end());
      probes.known_limits = values_named<float>(tensors, kKnownLimits, DType::F32);
    }
    return probes;
  });
}

void Probes::write(const fs::path& path) const {
  TensorMap tensors = picture ? TensorMap{{"picture", picture->to_tensor()}} : logits.to_tensors();
  const auto add = [&](const std::string& name, const std::vector<float>& values, int columns) {
    tensors[name] = Tensor::copy_of(DType::F32, {std::ssize(values) / columns, columns}, values);
  };
  for (int kind = 0; kind < kKinds; ++kind) {
    const std::string name(kKindNames[kind]);
    add(name, readings[kind].sketches, kSketchSize);
    add(name + ".sizes", readings[kind].sizes, 1);
    add(name + ".limits", readings[kind].limits, 2);
  }
  if (known_chunks > 0) {
    tensors[kKnownRows] = {DType::U8, {std::ssize(known_rows)}, Bytes::copy_of(known_rows)};
    add(kKnownLimits, known_limits, 1);
  }
  write_safetensors(path, tensors);
}

Probes Probes::quick() const {
  Probes first = *this;
  first.logits.script.resize(quick_feeds(logits.script, picture.has_value()));
  return first;
}

int leading_rows(const Script& script) {
  const auto is_single = [](const Feed& feed) { return feed.tokens.size() == 1; };
  return static_cast<int>(std::ranges::find_if_not(script, is_single) - script.begin());
}

size_t quick_feeds(const Script& script, bool of_tower) {
  // Behind the single rows come maybe a few at once, then a chunk of the prompt, and one row again.
  const auto is_single = [](const Feed& feed) { return feed.tokens.size() == 1; };
  const auto last = std::find_if(script.begin() + leading_rows(script), script.end(), is_single);
  return std::min<size_t>(script.size(), of_tower ? 1 : last - script.begin() + 1);
}

}  // namespace hexlm
