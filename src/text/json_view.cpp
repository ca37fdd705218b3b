#include "text/json_view.hpp"

#include <nlohmann/json.hpp>

#include "text/utf8.hpp"

namespace hexlm {
namespace {

constexpr size_t kMaxStageSteps = 32;
constexpr size_t kMaxShownBytes = 100;

}  // namespace

JsonView::operator bool() const { return !json_->is_null(); }

bool JsonView::is_text() const { return json_->is_string(); }

bool JsonView::is_list() const { return json_->is_array(); }

bool JsonView::is_object() const { return json_->is_object(); }

const std::string& JsonView::text() const {
  if (!is_text()) throw error("should be a string");
  return json_->get_ref<const std::string&>();
}

std::string JsonView::text_or(std::string_view fallback) const { return *this ? text() : std::string(fallback); }

bool JsonView::flag_or(bool fallback) const {
  if (*this && !json_->is_boolean()) throw error("should be true or false");
  return *this ? json_->get<bool>() : fallback;
}

double JsonView::number_or(double fallback) const {
  if (*this && !json_->is_number()) throw error("should be a number");
  return *this ? json_->get<double>() : fallback;
}

Token JsonView::token() const {
  if (!json_->is_number_integer() || json_->get<uint64_t>() >= kMaxTokens) {
    throw error(fmt::format("should be a token id below {}", kMaxTokens));
  }
  return json_->get<Token>();
}

JsonView JsonView::operator[](std::string_view key) const {
  static const Json missing;
  if (*this && !is_object()) throw error("should be an object");
  const auto found = json_->find(std::string(key));
  return child(found == json_->end() ? missing : *found, fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key));
}

std::vector<std::string> JsonView::keys() const {
  if (*this && !is_object()) throw error("should be an object");
  std::vector<std::string> keys;
  for (auto member = json_->begin(); member != json_->end(); ++member) keys.push_back(member.key());
  return keys;
}

std::vector<JsonView> JsonView::items() const {
  if (*this && !is_list()) throw error("should be a list");
  std::vector<JsonView> items;
  for (const Json& item : *json_) items.push_back(child(item, fmt::format("{}[{}]", path_, items.size())));
  return items;
}

std::vector<JsonView> JsonView::steps(std::string_view key) const {
  if (!*this) return {};
  if ((*this)["type"].text() != "Sequence") return {*this};
  std::vector<JsonView> steps;
  for (const JsonView& item : (*this)[key].items()) {
    for (JsonView& step : item.steps(key)) steps.push_back(std::move(step));
    if (steps.size() > kMaxStageSteps) throw Error("{} has more than the limit of {} steps", place(), kMaxStageSteps);
  }
  return steps;
}

std::string JsonView::place() const { return path_.empty() ? source_ : fmt::format("{}: {}", source_, path_); }

Error JsonView::error(std::string_view expectation) const {
  const std::string value = *this ? format_json(*json_, -1) : "missing";
  std::string shown;
  utf8::append_repaired(shown, std::string_view(value).substr(0, kMaxShownBytes), /*at_end=*/false);
  return Error("{} is {}{}, but {}", place(), shown, shown == value ? "" : "...", expectation);
}

JsonView JsonView::child(const Json& json, std::string path) const {
  JsonView child(json, source_);
  child.path_ = std::move(path);
  return child;
}

}  // namespace hexlm
