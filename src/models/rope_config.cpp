#include "models/settings.hpp"

#include <climits>
#include <cmath>
#include <numbers>
#include <optional>

#include "base/error.hpp"

namespace hexlm {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

/// The unscaled frequencies, and what scaling them needs to know.
struct RopeScaling {
  Config parameters;
  double theta;
  int context;
  int original_context;
  RopeSpec spec;

  double stretch() const {
    return read_positive(parameters, "factor", static_cast<double>(context) / original_context);
  }

  /// Slows each pair by `factor`, to the degree from 0 to 1 that `share` gives for it.
  template <class Share>
  void slow_down(double factor, const Share& share) {
    for (int pair = 0; pair < spec.pairs(); ++pair) {
      const double degree = std::clamp<double>(share(pair), 0, 1);
      spec.frequencies[pair] *= 1 - degree + degree / factor;
    }
  }

  void linear() {
    slow_down(read_positive(parameters, "factor"), [](int) { return 1; });
  }

  void llama3() {
    const double low = read_positive(parameters, "low_freq_factor");
    const double high = read_positive(parameters, "high_freq_factor");
    slow_down(read_positive(parameters, "factor"), [&](int pair) {
      const double turns = original_context * double{spec.frequencies[pair]} / kTurn;
      return (high - turns) / (high - low);
    });
  }

  void yarn() {
    const double factor = stretch();
    const auto pair_that_turns = [&](double turns) {
      return spec.pairs() * std::log(original_context / (turns * kTurn)) / std::log(theta);
    };
    double first = pair_that_turns(read_positive(parameters, "beta_fast", 32));
    double last = pair_that_turns(read_positive(parameters, "beta_slow", 1));
    if (parameters.get("truncate", true)) {
      first = std::floor(first);
      last = std::ceil(last);
    }
    first = std::max(first, 0.0);
    last = std::min(last, 2.0 * spec.pairs() - 1);
    slow_down(factor, [&](int pair) { return (pair - first) / (last == first ? 0.001 : last - first); });

    const auto growth = [&](double rate) { return factor <= 1 ? 1 : 1 + 0.1 * rate * std::log(factor); };
    const double rate = parameters.get("mscale", 0.0);
    const double base_rate = parameters.get("mscale_all_dim", 0.0);
    const double usual = rate != 0 && base_rate != 0 ? growth(rate) / growth(base_rate) : growth(1);
    spec.magnitude = read_positive(parameters, "attention_factor", usual);
  }

  void longrope() {
    const auto divided_by = [&](std::string_view key) {
      auto values = parameters.get<std::vector<float>>(key);
      if (std::ssize(values) != spec.pairs()) {
        throw Error("{} has {} numbers, but a head has {} pairs", parameters.where(key), values.size(), spec.pairs());
      }
      std::ranges::transform(spec.frequencies, values, values.begin(), std::divides<>());
      return values;
    };
    spec.long_after = original_context;
    spec.long_frequencies = divided_by("long_factor");
    spec.frequencies = divided_by("short_factor");
    const double usual = stretch() <= 1 ? 1 : std::sqrt(1 + std::log(stretch()) / std::log(original_context));
    const double both = read_positive(parameters, "attention_factor", usual);
    spec.magnitude = read_positive(parameters, "short_mscale", both);
    spec.long_magnitude = read_positive(parameters, "long_mscale", both);
  }

  /// Only the share of the pairs turns, at the frequencies that they have in a whole head.
  void proportional(double share) {
    const double factor = read_positive(parameters, "factor", 1);
    for (int pair = 0; pair < spec.pairs(); ++pair)
      spec.frequencies[pair] = pair < static_cast<int>(share * spec.pairs()) ? spec.frequencies[pair] / factor : 0;
  }

  /// The first axis has the pairs that the others leave.
  void interleave_axes(const std::vector<int>& usual) {
    const std::vector<int> counts = parameters.get("mrope_section", usual);
    if (counts.size() != 3) throw Error("{} must have 3 numbers", parameters.where("mrope_section"));
    for (int pair = 0; pair < spec.pairs(); ++pair) spec.axes.push_back(pair / 3 < counts[pair % 3] ? pair % 3 : 0);
  }

  void assign_axes(const std::vector<int>& usual) {
    int axis = 0;
    for (const int count : parameters.get("mrope_section", usual)) {
      spec.axes.insert(spec.axes.end(), std::clamp(count, 0, spec.pairs() + 1), axis++);
    }
    if (std::ssize(spec.axes) != spec.pairs()) {
      throw Error("{} must add up to a head's {} pairs", parameters.where("mrope_section"), spec.pairs());
    }
  }
};

}  // namespace

RopeSpec read_rope(const Config& config, const Settings& settings, const RopeDialect& dialect) {
  const char* key = config.has("rope_scaling") ? "rope_scaling" : "rope_parameters";
  return read_rope(config, config.has(key) ? config.child(key) : Config(), settings, dialect);
}

RopeSpec read_rope(const Config& config, const Config& parameters, const Settings& settings,
                   const RopeDialect& dialect) {
  const auto holder_of = [&](std::string_view name) -> const Config& {
    return parameters.has(name) ? parameters : config;
  };

  // Unlike the others, this key counts most at the top level.
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  const int original = read_size(config.has(kOriginal) ? config : parameters, kOriginal, settings.max_context, INT_MAX);
  RopeScaling rope{parameters,
                   read_positive(parameters, "rope_theta", read_positive(config, dialect.theta_key, dialect.theta)),
                   settings.max_context, original};

  const char* type_key = parameters.has("rope_type") ? "rope_type" : "type";
  const auto type = parameters.get<std::string>(type_key, "default");
  const bool is_proportional = type == "proportional";
  const Config& share_holder = holder_of("partial_rotary_factor");
  const double share = read_positive(share_holder, "partial_rotary_factor", dialect.share);
  if (share > 1 || (share < 1 && !dialect.partial && !is_proportional)) {
    throw Error("{} is {}, which this family does not support", share_holder.where("partial_rotary_factor"), share);
  }
  const int channels = is_proportional ? settings.head_dim : static_cast<int>(settings.head_dim * share);
  if (channels % 2 != 0) throw Error("{}: RoPE cannot pair the {} channels of a head", config.source(), channels);
  for (int channel = 0; channel < channels; channel += 2) {
    const float exponent = static_cast<float>(channel) / static_cast<float>(channels);
    rope.spec.frequencies.push_back(1 / std::pow(static_cast<float>(rope.theta), exponent));
  }

  if (type == "longrope" || (dialect.yarn_is_longrope && (type == "su" || type == "yarn"))) {
    rope.longrope();
  } else if (is_proportional) {
    rope.proportional(share);
  } else if (type == "linear") {
    rope.linear();
  } else if (type == "llama3") {
    rope.llama3();
  } else if (type == "yarn") {
    rope.yarn();
  } else if (type != "default" && type != "mrope") {
    throw Error("{} is \"{}\", but only default, linear, llama3, yarn, longrope, mrope and proportional are supported",
                parameters.where(type_key), type);
  }
  if (dialect.interleaves) {
    rope.interleave_axes(dialect.sections);
  } else if (type == "mrope" || parameters.has("mrope_section") || !dialect.sections.empty()) {
    rope.assign_axes(dialect.sections);
  }

  const auto finite = [](float value) { return std::isfinite(value); };
  if (!std::ranges::all_of(rope.spec.frequencies, finite) || !std::ranges::all_of(rope.spec.long_frequencies, finite)) {
    throw Error("{}: RoPE's settings give frequencies that are not finite", config.source());
  }
  return rope.spec;
}

}  // namespace hexlm
