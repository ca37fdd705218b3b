#include "grammar/keywords.hpp"

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "grammar/text_set.hpp"

namespace hexlm {
namespace {

using Keywords = std::set<std::string_view>;

const Keywords kLowerBounds = {"exclusiveMinimum", "minItems", "minLength", "minimum"};
const Keywords kUpperBounds = {"exclusiveMaximum", "maxItems", "maxLength", "maximum"};
const Keywords kItemKeywords = {"additionalItems", "items", "prefixItems"};
const Keywords kOthersEnforced = {"$ref",    "additionalProperties", "allOf",    "anyOf", "const", "enum", "oneOf",
                                  "pattern", "properties",           "required", "type"};
const Keywords kBeyondUs = {"$dynamicRef",
                            "$recursiveRef",
                            "contains",
                            "dependencies",
                            "dependentRequired",
                            "dependentSchemas",
                            "if",
                            "maxProperties",
                            "minProperties",
                            "multipleOf",
                            "not",
                            "patternProperties",
                            "propertyNames",
                            "unevaluatedItems",
                            "unevaluatedProperties",
                            "uniqueItems"};

bool has_item(const OrderedJson& list, const OrderedJson& item) {
  return std::count(list.begin(), list.end(), item) > 0;
}

OrderedJson part_of(const OrderedJson& schema, const char* keyword) { return schema.value(keyword, OrderedJson()); }

OrderedJson all_of(const OrderedJson& first, const OrderedJson& second) {
  if (first == true || second == true) return first == true ? second : first;
  return first == false || second == false ? OrderedJson(false)
                                           : OrderedJson{{"allOf", OrderedJson::array({first, second})}};
}

OrderedJson common_types(const OrderedJson& first, const OrderedJson& second) {
  const auto allows = [](const OrderedJson& types, const char* type) {
    return has_item(types, type) || (type == std::string_view("integer") && has_item(types, "number"));
  };
  OrderedJson common = OrderedJson::array();
  for (const char* type : {"object", "array", "string", "number", "integer", "boolean", "null"}) {
    if (allows(first, type) && allows(second, type)) common.push_back(type);
  }
  return common;
}

/// A property that only one of them names is one of the other's additional properties.
OrderedJson common_properties(const OrderedJson& first, const OrderedJson& second) {
  const auto schema_of = [](const OrderedJson& schema, const std::string& name) {
    const bool is_named = schema.contains("properties") && schema["properties"].contains(name);
    return is_named ? schema["properties"][name] : schema.value("additionalProperties", OrderedJson(true));
  };
  OrderedJson properties = OrderedJson::object();
  for (const OrderedJson& named : {part_of(first, "properties"), part_of(second, "properties")}) {
    for (const auto& item : named.items())
      properties[item.key()] = all_of(schema_of(first, item.key()), schema_of(second, item.key()));
  }
  return properties;
}

/// Null if there is no one value for the keyword that says both.
OrderedJson common_value(const std::string& keyword, const OrderedJson& first, const OrderedJson& second) {
  if (kLowerBounds.contains(keyword)) return std::max(first, second);
  if (kUpperBounds.contains(keyword)) return std::min(first, second);
  if (keyword == "type") return common_types(first, second);
  if (keyword == "additionalProperties" || (keyword == "items" && !first.is_array() && !second.is_array()))
    return all_of(first, second);
  if (keyword != "required" && keyword != "enum") return nullptr;
  OrderedJson values = keyword == "required" && first.is_array() ? first : OrderedJson::array();
  std::copy_if(second.begin(), second.end(), std::back_inserter(values),
               [&](const OrderedJson& value) { return has_item(first, value) == (keyword == "enum"); });
  return values;
}

/// Null unless it lists them.
OrderedJson listed_values(const OrderedJson& schema) {
  return schema.contains("const") ? OrderedJson::array({schema["const"]}) : part_of(schema, "enum");
}

bool has_no_number_of(const OrderedJson& first, const OrderedJson& second) {
  const auto ends_before = [](const OrderedJson& low, const OrderedJson& high) {
    const auto is_below = [&](const char* top, const char* bottom, bool or_equal) {
      return part_of(low, top).is_number() && part_of(high, bottom).is_number() &&
             (low[top] < high[bottom] || (or_equal && low[top] == high[bottom]));
    };
    return is_below("maximum", "minimum", false) || is_below("maximum", "exclusiveMinimum", true) ||
           is_below("exclusiveMaximum", "minimum", true) || is_below("exclusiveMaximum", "exclusiveMinimum", true);
  };
  return ends_before(first, second) || ends_before(second, first);
}

bool has_no_object_of(const OrderedJson& written, const OrderedJson& other, const Flattener& flatten, int depth) {
  const OrderedJson named = part_of(written, "properties");
  const OrderedJson needed = part_of(written, "required");
  for (const OrderedJson& name : part_of(other, "required")) {
    // Where a schema names properties, hexlm writes no others.
    if (name.is_string() && !named.empty() && !named.contains(name.get<std::string>()) && !has_item(needed, name))
      return true;
  }
  return std::any_of(needed.begin(), needed.end(), [&](const OrderedJson& key) {
    const std::string name = key.is_string() ? key.get<std::string>() : "";
    if (!other.contains("properties") || !other["properties"].contains(name))
      return part_of(other, "additionalProperties") == false;
    return named.contains(name) && excludes(named[name], other["properties"][name], flatten, depth + 1);
  });
}

}  // namespace

bool is_enforced(const std::string& keyword, const OrderedJson& value) {
  if (keyword == "format") return value.is_string() && pattern_of_format(value.get<std::string>());
  return kLowerBounds.contains(keyword) || kUpperBounds.contains(keyword) || kItemKeywords.contains(keyword) ||
         kOthersEnforced.contains(keyword);
}

bool is_beyond_us(const std::string& keyword, const OrderedJson& value) {
  return kBeyondUs.contains(keyword) && (keyword != "uniqueItems" || value != false);
}

std::string_view missed_form(const std::string& keyword, const OrderedJson& value) {
  const auto unless = [](bool is_met, std::string_view form) { return is_met ? "" : form; };
  const auto is_list_of = [&](auto is_right) {
    return value.is_array() && std::all_of(value.begin(), value.end(), is_right);
  };
  if (kLowerBounds.contains(keyword) || kUpperBounds.contains(keyword)) {
    const bool is_count = keyword.ends_with("Items") || keyword.ends_with("Length");
    return is_count ? unless(value.is_number() && value >= 0, "a number from 0")
                    : unless(value.is_number(), "a number");
  }
  if (keyword == "pattern" || keyword == "$ref") return unless(value.is_string(), "a string");
  if (keyword == "properties") return unless(value.is_object(), "an object");
  if (keyword == "required") return unless(is_list_of(std::mem_fn(&OrderedJson::is_string)), "a list of names");
  if (keyword == "enum" || keyword == "prefixItems" || keyword == "allOf" || keyword == "anyOf" || keyword == "oneOf")
    return unless(value.is_array(), "a list");
  return "";
}

OrderedJson written_types(const OrderedJson& schema) {
  if (schema.contains("type")) return schema["type"];
  if (schema.contains("properties")) return "object";
  if (schema.contains("items") || schema.contains("prefixItems")) return "array";
  if (schema.contains("pattern") || is_enforced("format", part_of(schema, "format"))) return "string";
  return {"object", "array", "string", "number", "boolean", "null"};
}

bool is_of_type(const OrderedJson& value, const OrderedJson& type) {
  if (type == "integer") return value.is_number() && std::trunc(value.get<double>()) == value.get<double>();
  return type == value.type_name();
}

OrderedJson both_schemas(OrderedJson first, const OrderedJson& second,
                         const std::function<void(const std::string& keyword)>& on_conflict) {
  if (!first.is_object() || !second.is_object()) return first == true || second == false ? second : first;
  const auto is_tuple = [](const OrderedJson& one) {
    return one.contains("prefixItems") || part_of(one, "items").is_array();
  };
  // What `items` is about depends on the tuple beside it.
  const bool items_clash = (is_tuple(first) || is_tuple(second)) && (is_tuple(first) || first.contains("items"));
  if (first.contains("properties") || second.contains("properties"))
    first["properties"] = common_properties(first, second);
  for (const auto& item : second.items()) {
    const std::string& keyword = item.key();
    const OrderedJson& value = item.value();
    if (keyword == "properties" || !(is_enforced(keyword, value) || is_beyond_us(keyword, value))) continue;
    const bool clashes = items_clash && kItemKeywords.contains(keyword);
    if (!clashes && (!first.contains(keyword) || first[keyword] == value)) {
      first[keyword] = value;
      continue;
    }
    const OrderedJson common = clashes ? OrderedJson() : common_value(keyword, first[keyword], value);
    if (keyword == "const" || (common.empty() && (keyword == "type" || keyword == "enum"))) return false;
    if (common.is_null()) {
      on_conflict(keyword);
    } else {
      first[keyword] = common;
    }
  }
  return first;
}

bool excludes(const OrderedJson& written, const OrderedJson& other, const Flattener& flatten, int depth) {
  constexpr int kMostDepth = 3;
  if (depth > kMostDepth) return false;
  const OrderedJson own = flatten(written);
  const OrderedJson theirs = flatten(other);
  if (!own.is_object() || !theirs.is_object()) return own == false || theirs == false;
  for (const char* keyword : {"anyOf", "oneOf"}) {
    const auto for_all = [&](const OrderedJson& schema, const auto& holds) {
      return schema.contains(keyword) && std::all_of(schema[keyword].begin(), schema[keyword].end(), holds);
    };
    if (for_all(own, [&](const OrderedJson& branch) { return excludes(branch, theirs, flatten, depth + 1); }) ||
        for_all(theirs, [&](const OrderedJson& branch) { return excludes(own, branch, flatten, depth + 1); }))
      return true;
    if (own.contains(keyword)) return false;  // its branches may write more than it names
  }

  const OrderedJson their_types = theirs.value("type", written_types(OrderedJson::object()));
  if (const OrderedJson values = listed_values(own); values.is_array()) {
    return std::none_of(values.begin(), values.end(), [&](const OrderedJson& value) {
      return std::any_of(their_types.begin(), their_types.end(), std::bind_front(is_of_type, value)) &&
             (listed_values(theirs).is_null() || has_item(listed_values(theirs), value));
    });
  }
  const OrderedJson types = common_types(written_types(own), their_types);
  return std::all_of(types.begin(), types.end(), [&](const OrderedJson& type) {
    if (const OrderedJson values = listed_values(theirs); values.is_array())
      return std::none_of(values.begin(), values.end(),
                          [&](const OrderedJson& value) { return is_of_type(value, type); });
    if (type == "number" || type == "integer") return has_no_number_of(own, theirs);
    return type == "object" && has_no_object_of(own, theirs, flatten, depth);
  });
}

}  // namespace hexlm
