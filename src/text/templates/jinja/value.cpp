#include "text/templates/jinja/value.hpp"

#include <array>
#include <bit>
#include <nlohmann/json.hpp>

#include "text/templates/jinja/limits.hpp"

namespace hexlm::jinja {

Value::Value(double number) : type_(Type::Float), integer_(std::bit_cast<int64_t>(number)) {}

Value::Value(TracedText text) : type_(Type::String), payload_(std::make_shared<TracedText>(std::move(text))) {}

Value::Value(List items, Type type) : type_(type) {
  check_item_count(items.size());
  for (const Value& item : items) contain(item);
  payload_ = std::make_shared<List>(std::move(items));
}

Value::Value(Dict entries) : type_(Type::Dict) {
  for (const auto& [key, value] : entries) {
    contain(key);
    contain(value);
  }
  payload_ = std::make_shared<Dict>(std::move(entries));
}

Value::Value(Callable function) : type_(Type::Function) {
  contain(function.self);
  payload_ = std::make_shared<Callable>(std::move(function));
}

Value Value::undefined(std::string_view name) {
  Value value;
  if (name.size() <= kMaxNameBytes) value.payload_ = std::make_shared<std::string>(name);
  return value;
}

Value Value::none() {
  Value value;
  value.type_ = Type::None;
  return value;
}

Value Value::string(std::string_view text, Origin origin) { return TracedText(text, origin); }

Value Value::from_json(const OrderedJson& json, Origin origin) {
  if (json.is_string()) return string(json.get_ref<const std::string&>(), origin);
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float() || (json.is_number_unsigned() && json.get<int64_t>() < 0)) return json.get<double>();
  if (json.is_number()) return json.get<int64_t>();
  if (json.is_array()) {
    List items;
    for (const OrderedJson& item : json) items.push_back(from_json(item, origin));
    return items;
  }
  if (json.is_object()) {
    Dict entries;
    for (auto member = json.begin(); member != json.end(); ++member) {
      entries.emplace_back(string(member.key(), origin), from_json(*member, origin));
    }
    return entries;
  }
  return none();
}

Value Value::namespace_of(Dict& attributes) {
  Value value;
  value.type_ = Type::Namespace;
  value.payload_ = {std::shared_ptr<void>(), &attributes};
  return value;
}

Value Value::loop_over(const Value& items, size_t index) {
  Value value = items;
  value.type_ = Type::Loop;
  value.integer_ = static_cast<int64_t>(index);
  return value;
}

bool Value::truthy() const {
  if (is_number()) return number() != 0;
  if (is(Type::String)) return !text().empty();
  if (is_list()) return !list().empty();
  if (is(Type::Dict)) return !dict().empty();
  return is_given();
}

template <class T>
const T& Value::payload(bool matches, std::string_view wanted) const {
  if (!matches) throw mismatch(wanted);
  return *static_cast<const T*>(payload_.get());
}

int64_t Value::integer() const {
  if (!is_integer() && !is(Type::Loop)) throw mismatch("an integer");
  return integer_;
}

double Value::number() const {
  if (!is_number()) throw mismatch("a number");
  return is(Type::Float) ? std::bit_cast<double>(integer_) : static_cast<double>(integer_);
}

const TracedText& Value::text() const { return payload<TracedText>(is(Type::String), "a string"); }

const List& Value::list() const { return payload<List>(is_list() || is(Type::Loop), "a list"); }

const Dict& Value::dict() const { return payload<Dict>(is(Type::Dict), "a mapping"); }

const Callable& Value::function() const { return payload<Callable>(is(Type::Function), "a function"); }

Dict& Value::attributes() const {
  if (!is(Type::Namespace)) throw mismatch("a namespace");
  return *static_cast<Dict*>(payload_.get());
}

Error Value::mismatch(std::string_view wanted) const {
  if (is(Type::Undefined) && payload_) return Error("'{}' is undefined", *static_cast<std::string*>(payload_.get()));
  constexpr std::array kNames = {"an undefined value", "none",        "a boolean", "an integer",
                                 "a number",           "a string",    "a list",    "a tuple",
                                 "a mapping",          "a namespace", "a loop",    "a function"};
  return Error("expected {}, but got {}", wanted, kNames[static_cast<int>(type_)]);
}

void Value::contain(const Value& part) {
  nesting_ = std::max(nesting_, part.nesting_ + 1);
  if (nesting_ > kMaxNesting) throw Error("a value nests deeper than the limit of {} levels", kMaxNesting);
}

}  // namespace hexlm::jinja
