#include "grammar/json_schema.hpp"

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.hpp"
#include "grammar/automaton.hpp"
#include "grammar/numbers.hpp"

namespace hexlm {
namespace {

using Keywords = std::set<std::string_view>;

const Keywords kSupported = {"$ref",
                             "additionalProperties",
                             "allOf",
                             "anyOf",
                             "const",
                             "enum",
                             "exclusiveMaximum",
                             "exclusiveMinimum",
                             "items",
                             "maxItems",
                             "maxLength",
                             "maximum",
                             "minItems",
                             "minLength",
                             "minimum",
                             "prefixItems",
                             "properties",
                             "required",
                             "type"};

/// JSON Schema takes any word that is in neither list for an annotation.
const Keywords kUnsupported = {"$dynamicRef",
                               "$recursiveRef",
                               "additionalItems",
                               "contains",
                               "dependencies",
                               "dependentRequired",
                               "dependentSchemas",
                               "if",
                               "maxProperties",
                               "minProperties",
                               "multipleOf",
                               "not",
                               "oneOf",
                               "pattern",
                               "patternProperties",
                               "propertyNames",
                               "unevaluatedItems",
                               "unevaluatedProperties",
                               "uniqueItems"};

/// One code point of a string.
RuleId character_rule(Grammar& g) {
  const RuleId hex = g.byte_in("09afAF");
  const RuleId tail = g.byte_in("\x80\xBF");
  const RuleId no_surrogate =
      g.choice({g.sequence({g.byte_in("09acefACEF"), hex}), g.sequence({g.byte_in("ddDD"), g.byte_in("07")})});
  const RuleId escape =
      g.choice({g.byte_in(R"(""\\//bbffnnrrtt)"), g.sequence({g.literal("u"), no_surrogate, hex, hex})});
  const auto wide = [&](std::string_view lead, std::string_view second, int more) {
    return g.sequence({g.byte_in(lead), g.byte_in(second), g.repeat(tail, more, more)});
  };
  return g.choice({g.byte_in(" !#[]\x7F"), g.sequence({g.literal("\\"), escape}), wide("\xC2\xDF", "\x80\xBF", 0),
                   wide("\xE0\xE0", "\xA0\xBF", 1), wide("\xE1\xEC\xEE\xEF", "\x80\xBF", 1),
                   wide("\xED\xED", "\x80\x9F", 1), wide("\xF0\xF0", "\x90\xBF", 2), wide("\xF1\xF3", "\x80\xBF", 2),
                   wide("\xF4\xF4", "\x80\x8F", 2)});
}

bool is_of_type(const OrderedJson& value, const OrderedJson& type) {
  if (type == "integer") return value.is_number() && std::trunc(value.get<double>()) == value.get<double>();
  return type == value.type_name();
}

/// A part of the schema, and where it stands.
struct Subschema {
  const OrderedJson& json;
  std::string place;

  bool has(const char* key) const { return json.contains(key); }
  Subschema operator/(const std::string& key) const { return {json.at(key), place + "/" + key}; }
  Subschema operator/(size_t index) const { return {json.at(index), fmt::format("{}/{}", place, index)}; }

  [[noreturn]] void refuse(std::string_view why) const { throw Error("{} of the schema {}", place, why); }

  const OrderedJson& list() const {
    if (!json.is_array()) refuse("must be a list");
    return json;
  }

  int count(const char* key, int absent) const {
    if (!has(key)) return absent;
    if (!json[key].is_number() || json[key] < 0) (*this / key).refuse("must be a number from 0");
    return static_cast<int>(std::min<double>(json[key].get<double>(), Rule::kUnbounded));
  }

  std::vector<Bound> bounds(const char* inclusive, const char* exclusive) const {
    std::vector<Bound> found;
    for (const char* key : {inclusive, exclusive}) {
      if (!has(key)) continue;
      if (!json[key].is_number()) (*this / key).refuse("must be a number");
      found.push_back({json[key].get<long double>(), key == exclusive});
    }
    return found;
  }
};

class SchemaReader {
 public:
  SchemaReader(Grammar& grammar, const OrderedJson& root)
      : g_(grammar),
        root_(root),
        space_(space_rule(g_)),
        character_(character_rule(g_)),
        comma_(g_.sequence({g_.literal(","), space_})),
        colon_(g_.sequence({g_.literal(":"), space_})),
        anything_(g_.declare()) {
    g_.extend(anything_, typed({OrderedJson::object(), "#"}));
  }

  RuleId read_all() {
    const RuleId root = read({root_, "#"});
    while (!waiting_.empty()) {
      const std::string name = waiting_.back();
      waiting_.pop_back();
      g_.extend(references_.at(name), read(resolve(name)));
    }
    std::map<RuleId, bool> is_done;
    for (const auto& [name, rule] : references_) refuse_circle(rule, name, is_done);
    return root;
  }

 private:
  RuleId read(const Subschema& schema) {
    if (schema.json == true) return anything_;
    if (!schema.json.is_object()) schema.refuse(schema.json == false ? "allows no value" : "must be an object");
    int keywords = 0;
    for (const auto& item : schema.json.items()) {
      keywords += kSupported.contains(item.key()) ? 1 : 0;
      if (!kUnsupported.contains(item.key()) || (item.key() == "uniqueItems" && item.value() == false)) continue;
      throw Error("{} of the schema has \"{}\", which is not supported", schema.place, item.key())
          .with_hint(
              "{}", item.key() == "oneOf" ? "use anyOf." : "leave it out, and check that part of the answer yourself.");
    }
    for (const char* key : {"$ref", "anyOf", "allOf"}) {
      if (schema.has(key) && keywords > 1)
        schema.refuse(fmt::format("has \"{}\" beside other keywords, which is not supported", key));
    }
    if (schema.has("$ref")) return reference(schema / "$ref");
    if (schema.has("anyOf")) return any_of(schema / "anyOf");
    if (schema.has("allOf")) {
      if ((schema / "allOf").list().size() != 1) (schema / "allOf").refuse("is supported only with one entry");
      return read(schema / "allOf" / 0);
    }
    if (schema.has("const") || schema.has("enum")) return listed(schema, keywords > (schema.has("type") ? 2 : 1));
    return keywords == 0 ? anything_ : typed(schema);
  }

  /// Its target is read later, so that a chain of any length takes no stack.
  RuleId reference(const Subschema& name) {
    if (!name.json.is_string()) name.refuse("must be a string");
    const auto [known, is_new] = references_.try_emplace(name.json.get<std::string>());
    if (is_new) waiting_.push_back(known->first);
    return is_new ? known->second = g_.declare() : known->second;
  }

  Subschema resolve(const std::string& name) const {
    try {
      if (name.starts_with('#')) return {root_.at(OrderedJson::json_pointer(name.substr(1))), name};
    } catch (const OrderedJson::exception&) {
      throw Error("the schema refers to {}, which it does not have", name);
    }
    throw Error("the schema refers to {}, but only its own parts can be named, as in #/$defs/name", name);
  }

  /// Every value begins with a byte of its own, so only a way through choices alone can be a circle.
  void refuse_circle(RuleId rule, const std::string& name, std::map<RuleId, bool>& is_done, int depth = 0) const {
    constexpr int kMostDepth = 500;
    if (g_[rule].kind != Rule::Kind::Choice) return;
    const auto [entry, is_new] = is_done.try_emplace(rule, false);
    if (entry->second) return;
    if (!is_new || depth > kMostDepth)
      throw Error("in the schema, {} is defined by nothing but further references", name);
    for (const RuleId part : g_[rule].parts) refuse_circle(part, name, is_done, depth + 1);
    entry->second = true;
  }

  RuleId any_of(const Subschema& list) {
    std::vector<RuleId> ways;
    while (ways.size() < list.list().size()) ways.push_back(read(list / ways.size()));
    if (ways.empty()) list.refuse("allows no value");
    return g_.choice(ways);
  }

  RuleId listed(const Subschema& schema, bool has_more_keywords) {
    const OrderedJson values =
        schema.has("enum") ? (schema / "enum").list() : OrderedJson::array({schema.json["const"]});
    const size_t references = references_.size();
    Automaton others(g_, has_more_keywords ? typed(schema) : anything_);
    if (references != references_.size()) schema.refuse("lists its values and has a $ref, which is not supported");
    std::vector<RuleId> ways;
    for (const OrderedJson& value : values) {
      if (schema.has("const") && value != schema.json["const"]) continue;
      if (schema.has("type") &&
          std::none_of(schema.json["type"].begin(), schema.json["type"].end(), std::bind_front(is_of_type, value)))
        continue;
      if (!has_more_keywords || others.may_end(others.next(others.start(), value.dump())))
        ways.push_back(g_.literal(value.dump()));
    }
    if (ways.empty()) schema.refuse("allows no value");
    return g_.choice(ways);
  }

  RuleId typed(const Subschema& schema) {
    OrderedJson types = {"object", "array", "string", "number", "boolean", "null"};
    if (schema.has("items") || schema.has("prefixItems")) types = "array";
    if (schema.has("properties")) types = "object";
    types = schema.json.value("type", types);
    std::vector<RuleId> ways;
    for (const OrderedJson& type : types) ways.push_back(of_type(schema, type));
    if (ways.empty()) schema.refuse("allows no value");
    return g_.choice(ways);
  }

  RuleId of_type(const Subschema& schema, const OrderedJson& type) {
    if (type == "object") return object(schema);
    if (type == "array") return array(schema);
    if (type == "string") return string(schema);
    if (type == "boolean") return g_.choice({g_.literal("true"), g_.literal("false")});
    if (type == "null") return g_.literal("null");
    if (type != "number" && type != "integer") schema.refuse(fmt::format("has the unknown type {}", type.dump()));
    const std::optional<RuleId> rule = number_rule(g_, type == "integer", schema.bounds("minimum", "exclusiveMinimum"),
                                                   schema.bounds("maximum", "exclusiveMaximum"));
    if (!rule) schema.refuse("has no number of up to 18 digits and six decimals within its bounds");
    return *rule;
  }

  RuleId string(const Subschema& schema) {
    const int least = schema.count("minLength", 0);
    const int most = schema.count("maxLength", Rule::kUnbounded);
    if (least > most) schema.refuse("has a minLength above its maxLength");
    return g_.sequence({g_.literal("\""), g_.repeat(character_, least, most), g_.literal("\"")});
  }

  RuleId enclosed(std::string_view open, RuleId entries, bool may_be_empty, std::string_view close) {
    const RuleId spaced = g_.sequence({space_, entries, space_});
    return g_.sequence({g_.literal(open), may_be_empty ? g_.optional(spaced) : spaced, g_.literal(close)});
  }

  RuleId array(const Subschema& schema) {
    const int fixed = schema.has("prefixItems") ? static_cast<int>((schema / "prefixItems").list().size()) : 0;
    const bool is_closed = schema.json.value("items", OrderedJson()) == false;
    const int least = schema.count("minItems", 0);
    const int most = std::min(schema.count("maxItems", Rule::kUnbounded), is_closed ? fixed : Rule::kUnbounded);
    if (least > most) schema.refuse("needs more items than it allows");
    if (most == 0) return g_.literal("[]");

    const RuleId usual = schema.has("items") && !is_closed ? read(schema / "items") : anything_;
    const auto item = [&](int index) { return index < fixed ? read(schema / "prefixItems" / index) : usual; };
    const int apart = std::clamp(fixed, 1, most);
    RuleId rest = g_.repeat(g_.sequence({comma_, usual}), std::max(0, least - apart),
                            most == Rule::kUnbounded ? most : most - apart);
    for (int index = apart - 1; index > 0; --index)
      rest = g_.repeat(g_.sequence({comma_, item(index), rest}), index < least ? 1 : 0, 1);
    return enclosed("[", g_.sequence({item(0), rest}), least == 0, "]");
  }

  /// Properties come in the schema's order. Others are written only if it names none.
  RuleId object(const Subschema& schema) {
    const OrderedJson properties = schema.json.value("properties", OrderedJson::object());
    const OrderedJson required = schema.has("required") ? (schema / "required").list() : OrderedJson::array();
    if (!properties.is_object()) (schema / "properties").refuse("must be an object");
    const auto other = [&] {
      return schema.has("additionalProperties") ? read(schema / "additionalProperties") : anything_;
    };

    std::vector<std::pair<std::string, RuleId>> members;
    for (const auto& item : properties.items())
      members.emplace_back(item.key(), read({item.value(), schema.place + "/properties/" + item.key()}));
    std::set<std::string> needed;
    for (const OrderedJson& name : required) {
      if (!name.is_string()) (schema / "required").refuse("must list names");
      if (needed.insert(name.get<std::string>()).second && !properties.contains(name.get<std::string>()))
        members.emplace_back(name, other());
    }
    if (members.empty()) {
      if (schema.json.value("additionalProperties", OrderedJson(!schema.has("properties"))) == false)
        return g_.literal("{}");
      const RuleId member = g_.sequence({string({OrderedJson::object(), schema.place}), colon_, other()});
      return enclosed("{", g_.sequence({member, g_.repeat(g_.sequence({comma_, member}), 0, Rule::kUnbounded)}), true,
                      "}");
    }

    RuleId rest = g_.sequence({});  // the later members, each behind a comma
    RuleId first = g_.choice({});   // the same, where none has come yet
    for (auto entry = members.rbegin(); entry != members.rend(); ++entry) {
      const RuleId member = g_.sequence({g_.literal(OrderedJson(entry->first).dump()), colon_, entry->second});
      const bool is_needed = needed.contains(entry->first);
      first = is_needed ? g_.sequence({member, rest}) : g_.choice({g_.sequence({member, rest}), first});
      rest = g_.sequence({g_.repeat(g_.sequence({comma_, member}), is_needed ? 1 : 0, 1), rest});
    }
    return enclosed("{", first, needed.empty(), "}");
  }

  Grammar& g_;
  const OrderedJson& root_;
  RuleId space_;
  RuleId character_;
  RuleId comma_;
  RuleId colon_;
  RuleId anything_;
  std::map<std::string, RuleId> references_;
  std::vector<std::string> waiting_;
};

}  // namespace

RuleId space_rule(Grammar& g) {
  constexpr int kMostIndent = 20;
  return g.optional(g.choice(
      {g.literal(" "), g.sequence({g.repeat(g.literal("\n"), 1, 2), g.repeat(g.byte_in("  \t\t"), 0, kMostIndent)})}));
}

RuleId schema_rule(Grammar& grammar, const OrderedJson& schema) { return SchemaReader(grammar, schema).read_all(); }

}  // namespace hexlm
