#include "grammar/json_schema.hpp"

#include <deque>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.hpp"
#include "base/functional.hpp"
#include "base/strings.hpp"
#include "grammar/automaton.hpp"
#include "grammar/keywords.hpp"
#include "grammar/text_set.hpp"

namespace hexlm {
namespace {

constexpr int kLongestCounted = 2100;  // of a string that an automaton reads: each length is a copy of its states

/// One code point of a string, in a quote with escapes.
RuleId character_rule(Grammar& g, char mark) {
  const RuleId hex = g.byte_in("09afAF");
  const RuleId tail = g.byte_in("\x80\xBF");
  const RuleId no_surrogate =
      g.choice({g.sequence({g.byte_in("09acefACEF"), hex}), g.sequence({g.byte_in("ddDD"), g.byte_in("07")})});
  const RuleId escape = g.choice(
      {g.byte_in(std::string(2, mark) + R"(""\\//bbffnnrrtt)"), g.sequence({g.literal("u"), no_surrogate, hex, hex})});
  const auto wide = [&](std::string_view lead, std::string_view second, int more) {
    return g.sequence({g.byte_in(lead), g.byte_in(second), g.repeat(tail, more, more)});
  };
  const std::string plain = {' ', static_cast<char>(mark - 1), static_cast<char>(mark + 1), '[', ']', '\x7F'};
  return g.choice({g.byte_in(plain), g.sequence({g.literal("\\"), escape}), wide("\xC2\xDF", "\x80\xBF", 0),
                   wide("\xE0\xE0", "\xA0\xBF", 1), wide("\xE1\xEC\xEE\xEF", "\x80\xBF", 1),
                   wide("\xED\xED", "\x80\x9F", 1), wide("\xF0\xF0", "\x90\xBF", 2), wide("\xF1\xF3", "\x80\xBF", 2),
                   wide("\xF4\xF4", "\x80\x8F", 2)});
}

int count_enforced(const OrderedJson& schema) {
  int count = 0;
  for (const auto& item : schema.items()) count += is_enforced(item.key(), item.value()) ? 1 : 0;
  return count;
}

/// A part of the schema, and where it stands.
struct Subschema {
  const OrderedJson& json;
  std::string place;
  int depth = 0;  // of its value, as the notation counts

  bool has(const char* key) const { return json.contains(key); }
  Subschema operator/(const std::string& key) const { return {json.at(key), place + "/" + key, depth}; }
  Subschema operator/(size_t index) const { return {json.at(index), fmt::format("{}/{}", place, index), depth}; }

  [[noreturn]] void refuse(std::string_view why) const { throw Error("{} of the schema {}", place, why); }

  const OrderedJson& list() const {
    if (!json.is_array()) refuse("must be a list");
    return json;
  }

  int count(const char* key, int absent) const {
    if (!has(key)) return absent;
    return static_cast<int>(std::min<double>(json[key].get<double>(), Rule::kUnbounded));
  }

  std::vector<Bound> bounds(const char* inclusive, const char* exclusive) const {
    std::vector<Bound> found;
    for (const char* key : {inclusive, exclusive}) {
      if (has(key)) found.push_back({json[key].get<long double>(), key == exclusive});
    }
    return found;
  }
};

class SchemaReader {
 public:
  SchemaReader(Grammar& grammar, const OrderedJson& root, std::vector<std::string>* left_out, const Reporter& reporter,
               const Notation& notation)
      : g_(grammar), root_(root), left_out_(left_out), reporter_(reporter), notation_(notation) {
    for (int depth = 0; depth < notation.depths(); ++depth) anything_.push_back(g_.declare());
    for (int depth = 0; depth < notation.depths(); ++depth)
      g_.extend(anything_[depth], typed({OrderedJson::object(), "#", depth}));
  }

  RuleId read_all() {
    const RuleId root = read({root_, "#"});
    while (!waiting_.empty()) {
      const auto [rule, schema] = waiting_.back();
      waiting_.pop_back();
      g_.extend(rule, read(schema));
    }
    std::map<RuleId, bool> is_done;
    for (const auto& [name, rule] : references_) refuse_circle(rule, name, is_done);
    return root;
  }

 private:
  void give_up(const Subschema& schema, std::string_view why,
               std::string_view hint = "leave it out, and check that part of the answer yourself.") const {
    if (left_out_ == nullptr) throw Error("{} of the schema {}", schema.place, why).with_hint("{}", hint);
    left_out_->push_back(fmt::format("{} {}", schema.place, why));
  }

  /// Where parts may be left out, one that cannot be kept is any value of its type.
  RuleId read(const Subschema& schema) {
    reporter_.check_cancelled();
    try {
      return read_keywords(schema);
    } catch (const Error& error) {
      if (left_out_ == nullptr || error.kind() == ErrorKind::Cancelled) throw;
      left_out_->emplace_back(error.what());
      if (!schema.has("type") || schema.json["type"].empty()) return anything_[schema.depth];
      return typed(kept({{"type", schema.json["type"]}}, schema));
    }
  }

  /// Without the keywords whose values have the wrong form.
  Subschema well_formed(const Subschema& schema) {
    std::optional<OrderedJson> rest;
    for (const auto& item : schema.json.items()) {
      if (is_beyond_us(item.key(), item.value()))
        give_up(schema, fmt::format("has \"{}\", which is not supported", item.key()));
      if (const std::string_view form = missed_form(item.key(), item.value()); !form.empty()) {
        give_up(schema / item.key(), fmt::format("must be {}", form), "");
        (rest ? *rest : rest.emplace(schema.json)).erase(item.key());
      }
    }
    return rest ? kept(*rest, schema) : schema;
  }

  RuleId read_keywords(const Subschema& given) {
    if (given.json == true) return anything_[given.depth];
    if (!given.json.is_object()) given.refuse(given.json == false ? "allows no value" : "must be an object");
    const Subschema schema = well_formed(given);
    const int keywords = count_enforced(schema.json);
    if (schema.has("$ref") && keywords == 1) return reference(resolve(schema / "$ref"));
    if (schema.has("$ref") || schema.has("allOf")) return reference(kept(flattened(schema), schema));
    if (schema.has("anyOf")) return branches(schema, "anyOf");
    if (schema.has("oneOf")) return branches(schema, "oneOf");
    if (schema.has("const") || schema.has("enum")) return listed(schema, keywords > (schema.has("type") ? 2 : 1));
    return keywords == 0 ? anything_[schema.depth] : typed(schema);
  }

  /// It is read later and once, so that a chain of any length takes no stack, and a recursion ends.
  RuleId reference(const Subschema& target) {
    const auto [known, is_new] = rules_.try_emplace({&target.json, target.depth});
    if (!is_new) return known->second;
    known->second = g_.declare();
    references_.emplace_back(target.place, known->second);
    waiting_.emplace_back(known->second, target);
    return known->second;
  }

  /// A schema that was made of others lasts as long as the reader. Equal ones are one.
  Subschema kept(const OrderedJson& schema, const Subschema& in_place_of) {
    return {made_.try_emplace(schema.dump(), schema).first->second, in_place_of.place, in_place_of.depth};
  }

  Subschema resolve(const Subschema& reference) {
    if (!reference.json.is_string()) reference.refuse("must be a string");
    const std::string name = reference.json;
    try {
      if (name.starts_with('#'))
        return {root_.at(OrderedJson::json_pointer(percent_decoded(name.substr(1)))), name, reference.depth};
    } catch (const OrderedJson::exception&) {
      throw Error("the schema refers to {}, which it does not have", name);
    }
    give_up(reference, fmt::format("refers to {}, but only its own parts can be named, as in #/$defs/name", name));
    return kept(true, {reference.json, name, reference.depth});
  }

  OrderedJson both(const OrderedJson& first, const Subschema& second) {
    constexpr size_t kMostCombined = 20'000'000;  // bytes of JSON
    if (!second.json.is_object() && !second.json.is_boolean()) second.refuse("must be an object");
    OrderedJson combined = both_schemas(first, second.json, [&](const std::string& keyword) {
      give_up(second, fmt::format("has \"{}\", which cannot be combined with that of a schema beside it", keyword));
    });
    if ((combined_bytes_ += combined.dump().size()) > kMostCombined)
      throw Error("the schema is too large once its allOf and $ref are written out");
    return combined;
  }

  /// With what its $ref and allOf say as keywords of its own.
  OrderedJson flattened(const Subschema& schema, int depth = 0) {
    constexpr int kMostDepth = 64;
    if (!schema.has("$ref") && !schema.has("allOf")) return schema.json;
    if (depth > kMostDepth) schema.refuse("is defined by nothing but further references");
    OrderedJson flat = schema.json;
    flat.erase("$ref");
    flat.erase("allOf");
    const auto add = [&](const Subschema& part) { flat = both(flat, {flattened(part, depth + 1), part.place}); };
    if (schema.has("$ref")) add(resolve(schema / "$ref"));
    for (size_t at = 0; schema.has("allOf") && at < (schema / "allOf").list().size(); ++at) add(schema / "allOf" / at);
    return flat;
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

  /// The keywords beside the list hold for each branch.
  RuleId branches(const Subschema& schema, const std::string& keyword) {
    const Subschema list = schema / keyword;
    OrderedJson shared = schema.json;
    for (const char* key : {keyword.c_str(), "$defs", "definitions", "discriminator"}) shared.erase(key);
    // OpenAPI's tag has to be written, even where a branch has a default for it.
    if (const OrderedJson::json_pointer tag("/discriminator/propertyName"); schema.json.contains(tag))
      shared = both(shared, {{{"required", OrderedJson::array({schema.json[tag]})}}, schema.place});

    std::vector<Subschema> found;
    for (size_t at = 0; at < list.list().size(); ++at) {
      const Subschema branch = list / at;
      const Subschema whole =
          count_enforced(shared) == 0 ? branch : kept(both(shared, {flattened(branch), branch.place}), branch);
      if (whole.json != false) found.push_back(whole);
    }
    if (found.empty()) list.refuse("allows no value");
    if (keyword == "oneOf" && !are_exclusive(found))
      give_up(list, "has branches that may allow the same value", "use anyOf, or give each branch a tag of its own.");
    return g_.choice(map_to_vector(found, std::bind_front(&SchemaReader::reference, this)));
  }

  bool are_exclusive(const std::vector<Subschema>& branches) {
    constexpr size_t kMostCompared = 300;
    if (branches.size() > kMostCompared) return false;
    const Flattener flatten = [&](const OrderedJson& schema) { return flattened({schema, branches[0].place}); };
    const std::vector flat = map_to_vector(branches, [&](const Subschema& branch) { return flattened(branch); });
    return std::ranges::all_of(flat, [&](const OrderedJson& written) {
      return std::ranges::all_of(
          flat, [&](const OrderedJson& other) { return &written == &other || excludes(written, other, flatten); });
    });
  }

  RuleId listed(const Subschema& schema, bool has_more_keywords) {
    const OrderedJson values = schema.has("enum") ? schema.json["enum"] : OrderedJson::array({schema.json["const"]});
    OrderedJson rest = schema.json;
    rest.erase("format");  // of which we know only the usual spellings
    const size_t references = references_.size();
    Automaton others(g_, has_more_keywords ? typed(kept(rest, schema)) : anything_[schema.depth]);
    if (references != references_.size()) {
      give_up(schema, "lists its values and has a $ref or branches within, which is not supported");
      has_more_keywords = false;
    }
    std::vector<RuleId> ways;
    for (const OrderedJson& value : values) {
      if (schema.has("const") && value != schema.json["const"]) continue;
      if (schema.has("type") &&
          std::none_of(schema.json["type"].begin(), schema.json["type"].end(), std::bind_front(is_of_type, value)))
        continue;
      if (!has_more_keywords || others.may_end(others.next(others.start(), notation_.write(value, schema.depth))))
        ways.push_back(written(value, schema.depth));
    }
    if (ways.empty()) schema.refuse("allows no value");
    return g_.choice(ways);
  }

  RuleId in_each_way(const std::function<std::string(int way)>& write) {
    std::set<RuleId> ways;
    for (int way = 0; way < Notation::kWays; ++way) ways.insert(g_.literal(write(way)));
    return ways.size() == 1 ? *ways.begin() : g_.choice({ways.begin(), ways.end()});
  }

  RuleId written(const OrderedJson& value, int depth) {
    return in_each_way([&](int way) { return notation_.write(value, depth, way); });
  }

  RuleId typed(const Subschema& schema) {
    std::vector<RuleId> ways;
    for (const OrderedJson& type : written_types(schema.json)) ways.push_back(of_type(schema, type));
    if (ways.empty()) schema.refuse("allows no value");
    return g_.choice(ways);
  }

  RuleId of_type(const Subschema& schema, const OrderedJson& type) {
    if (type == "object") return object(schema);
    if (type == "array") return array(schema);
    if (type == "string") return made_once(schema, type, [&] { return string(schema); });
    if (type == "boolean") return g_.choice({written(true, schema.depth), written(false, schema.depth)});
    if (type == "null") return written(nullptr, schema.depth);
    if (type == "number" || type == "integer")
      return made_once(schema, type, [&] { return number(schema, type == "integer"); });
    give_up(schema, fmt::format("has the unknown type {}", type.dump()), "");
    return anything_[schema.depth];
  }

  /// Many fields have the same bounds or format, and a URL of bounded length takes a quarter of a million rules.
  RuleId made_once(const Subschema& schema, const OrderedJson& type, const std::function<RuleId()>& make) {
    std::string key = type.dump();
    for (const Quote& quote : notation_[schema.depth].quotes) key += notation_.end_of(quote, schema.depth);
    for (const auto& item : schema.json.items()) {
      if (item.value().is_primitive() && is_enforced(item.key(), item.value())) key += item.key() + item.value().dump();
    }
    if (const auto known = g_.memo().find(key); known != g_.memo().end()) return known->second;
    const auto omissions = [&] { return left_out_ == nullptr ? 0 : left_out_->size(); };
    const size_t before = omissions();
    const RuleId rule = make();
    if (omissions() == before) g_.memo()[key] = rule;
    return rule;
  }

  RuleId number(const Subschema& schema, bool is_integer) {
    const std::optional<RuleId> rule = number_rule(g_, is_integer, schema.bounds("minimum", "exclusiveMinimum"),
                                                   schema.bounds("maximum", "exclusiveMaximum"));
    if (!rule) schema.refuse("has no number of up to 18 digits and six decimals within its bounds");
    return *rule;
  }

  RuleId string(const Subschema& schema) {
    const int least = schema.count("minLength", 0);
    const int most = schema.count("maxLength", Rule::kUnbounded);
    if (least > most) schema.refuse("has a minLength above its maxLength");
    const std::optional<TextSet> texts = patterned(schema, least, most);
    return g_.choice(map_to_vector(notation_[schema.depth].quotes, [&](const Quote& quote) {
      const auto inside = [&] {
        if (quote.has_escapes)
          return texts ? texts->rule_within(g_, quote) : g_.repeat(character_rule(g_, quote.mark.front()), least, most);
        const TextSet unended = TextSet::without(notation_.end_of(quote, schema.depth));
        if (texts) return (unended & *texts).rule_within(g_, quote);
        // A lower limit in its place would cut a long text off.
        const bool is_too_long = most > kLongestCounted && most != Rule::kUnbounded;
        if (is_too_long)
          give_up(schema / "maxLength",
                  fmt::format("is over the {} that can be counted in this model's calls", kLongestCounted));
        return (unended & TextSet::of_lengths(least, is_too_long ? Rule::kUnbounded : most)).rule_within(g_, quote);
      };
      return g_.sequence({g_.literal(quote.mark), inside(), g_.literal(quote.mark)});
    }));
  }

  /// Nothing if only its length is bound.
  std::optional<TextSet> patterned(const Subschema& schema, int least, int most) const {
    if (most != Rule::kUnbounded) most = std::max(least, std::min(most, kLongestCounted));
    std::optional<TextSet> texts;
    for (const std::string keyword : {"format", "pattern"}) {
      if (!schema.json.contains(keyword) || !is_enforced(keyword, schema.json[keyword])) continue;
      const std::string value = schema.json[keyword];
      try {
        texts = texts_matching(keyword == "format" ? pattern_of_format(value).value_or("") : value) &
                (texts ? *texts : TextSet::of_lengths(least, most));
      } catch (const Error& error) {
        give_up(schema / keyword, error.what());
      }
    }
    if (texts && texts->empty()) schema.refuse("has no string of its pattern, format and length");
    return texts;
  }

  RuleId space_at(int depth) { return notation_[depth].is_spaced ? space_rule(g_) : g_.sequence({}); }
  RuleId comma_at(int depth) { return g_.sequence({g_.literal(notation_[depth].separator), space_at(depth)}); }

  RuleId enclosed(std::string_view open, RuleId entries, bool may_be_empty, std::string_view close, int depth) {
    const RuleId spaced = g_.sequence({space_at(depth), entries, space_at(depth)});
    return g_.sequence({g_.literal(open), may_be_empty ? g_.optional(spaced) : spaced, g_.literal(close)});
  }

  /// Of an item or a member.
  RuleId read_inner(Subschema schema) {
    schema.depth = notation_.below(schema.depth);
    return read(schema);
  }

  RuleId member(RuleId key, RuleId value, int depth) {
    const Punctuation& marks = notation_[depth];
    return g_.sequence({g_.literal(marks.before_key), key, g_.literal(marks.after_key), space_at(depth), value,
                        g_.literal(marks.after_value)});
  }

  RuleId any_key(int depth) {
    if (notation_[depth].quotes_keys) return string({OrderedJson::object(), "#", notation_.below(depth)});
    return g_.repeat(g_.byte_in("-.09AZ__az"), 1, Rule::kUnbounded);
  }

  RuleId array(const Subschema& schema) {
    // Before 2020, a tuple was a list as `items`.
    const bool is_old_tuple = schema.has("items") && schema.json["items"].is_array();
    const char* tuple = is_old_tuple ? "items" : "prefixItems";
    const char* others = is_old_tuple ? "additionalItems" : "items";
    const int fixed = schema.has(tuple) ? static_cast<int>(schema.json[tuple].size()) : 0;
    const bool is_closed = schema.has(others) && schema.json[others] == false;
    const int least = schema.count("minItems", 0);
    const int most = std::min(schema.count("maxItems", Rule::kUnbounded), is_closed ? fixed : Rule::kUnbounded);
    if (least > most) schema.refuse("needs more items than it allows");
    if (most == 0) return g_.literal("[]");

    const RuleId usual =
        schema.has(others) && !is_closed ? read_inner(schema / others) : anything_[notation_.below(schema.depth)];
    const RuleId comma = comma_at(schema.depth);
    const auto item = [&](int index) { return index < fixed ? read_inner(schema / tuple / index) : usual; };
    const int apart = std::clamp(fixed, 1, most);
    RuleId rest = g_.repeat(g_.sequence({comma, usual}), std::max(0, least - apart),
                            most == Rule::kUnbounded ? most : most - apart);
    for (int index = apart - 1; index > 0; --index)
      rest = g_.repeat(g_.sequence({comma, item(index), rest}), index < least ? 1 : 0, 1);
    return enclosed("[", g_.sequence({item(0), rest}), least == 0, "]", schema.depth);
  }

  /// Properties come in the schema's order. Others are written only if it names none.
  RuleId object(const Subschema& schema) {
    const OrderedJson& properties =
        schema.has("properties") ? schema.json["properties"] : kept(OrderedJson::object(), schema).json;
    const OrderedJson required = schema.has("required") ? schema.json["required"] : OrderedJson::array();
    const int depth = schema.depth;
    const Punctuation& marks = notation_[depth];
    const RuleId comma = comma_at(depth);
    const auto other = [&] {
      return schema.has("additionalProperties") ? read_inner(schema / "additionalProperties")
                                                : anything_[notation_.below(depth)];
    };

    const auto needed = required.get<std::set<std::string>>();
    std::vector<std::pair<std::string, RuleId>> members;
    std::set<std::string> named;
    for (const auto& item : properties.items()) {
      named.insert(item.key());
      if (item.value() != false || needed.contains(item.key()))
        members.emplace_back(item.key(), read_inner({item.value(), schema.place + "/properties/" + item.key(), depth}));
    }
    for (const OrderedJson& name : required) {
      if (named.insert(name.get<std::string>()).second) members.emplace_back(name, other());
    }
    if (members.empty()) {
      if (!named.empty() || schema.json.value("additionalProperties", OrderedJson(!schema.has("properties"))) == false)
        return g_.literal(marks.open + marks.close);
      const RuleId any = member(any_key(depth), other(), depth);
      return enclosed(marks.open, g_.sequence({any, g_.repeat(g_.sequence({comma, any}), 0, Rule::kUnbounded)}), true,
                      marks.close, depth);
    }

    RuleId rest = g_.sequence({});  // the later members, each behind a comma
    RuleId first = g_.choice({});   // the same, where none has come yet
    for (auto entry = members.rbegin(); entry != members.rend(); ++entry) {
      const RuleId key = in_each_way([&](int way) { return notation_.write_key(entry->first, depth, way); });
      const RuleId own = member(key, entry->second, depth);
      const bool is_needed = needed.contains(entry->first);
      first = is_needed ? g_.sequence({own, rest}) : g_.choice({g_.sequence({own, rest}), first});
      rest = g_.sequence({g_.repeat(g_.sequence({comma, own}), is_needed ? 1 : 0, 1), rest});
    }
    return enclosed(marks.open, first, needed.empty(), marks.close, depth);
  }

  Grammar& g_;
  const OrderedJson& root_;
  std::vector<std::string>* left_out_;
  const Reporter& reporter_;
  const Notation& notation_;
  std::vector<RuleId> anything_;  // for each depth
  std::map<std::string, OrderedJson> made_;
  size_t combined_bytes_ = 0;
  std::map<std::pair<const OrderedJson*, int>, RuleId> rules_;  // by schema and depth
  std::vector<std::pair<std::string, RuleId>> references_;      // the same, by their places
  std::deque<std::pair<RuleId, Subschema>> waiting_;
};

}  // namespace

RuleId space_rule(Grammar& g) {
  constexpr int kMostIndent = 20;
  return g.optional(g.choice(
      {g.literal(" "), g.sequence({g.repeat(g.literal("\n"), 1, 2), g.repeat(g.byte_in("  \t\t"), 0, kMostIndent)})}));
}

RuleId schema_rule(Grammar& grammar, const OrderedJson& schema, std::vector<std::string>* left_out,
                   const Reporter& reporter, const Notation& notation) {
  return SchemaReader(grammar, schema, left_out, reporter, notation).read_all();
}

OrderedJson parse_schema(std::string_view text) {
  OrderedJson schema = parse_ordered_json(text, "the schema");
  if (schema.contains("json_schema")) schema = OrderedJson(schema["json_schema"]);
  if (schema.contains("schema") && count_enforced(schema) == 0) schema = OrderedJson(schema["schema"]);
  if (!schema.is_object() || count_enforced(schema) > 0) return schema;
  const std::set<std::string_view> annotations = {"$comment", "$defs",       "definitions", "$id",    "$schema",
                                                  "default",  "description", "examples",    "format", "title"};
  for (const auto& item : schema.items()) {
    if (annotations.contains(item.key()) || is_beyond_us(item.key(), item.value())) continue;
    throw Error("the schema would allow any JSON: it has \"{}\", but no keyword such as type or properties", item.key())
        .with_hint("give a JSON Schema, and not an example of the answer.");
  }
  return schema;
}

}  // namespace hexlm
