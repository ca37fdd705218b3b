#include "grammar/text_set.hpp"

#include <charconv>
#include <map>
#include <set>

#include "base/error.hpp"
#include "text/utf8.hpp"

namespace hexlm {
namespace {

struct Term {
  enum class Kind { Character, Start, End, Sequence, Choice, Repeat };

  Kind kind = Kind::Sequence;
  CodePoints takes;
  std::vector<Term> parts;
  int least = 0;
  int most = 0;
};

/// What every dialect takes for a class, and what any of them may. Its opposite must keep clear of the latter.
struct CharacterClass {
  CodePoints surely;
  CodePoints maybe;

  static CharacterClass exactly(const CodePoints& set) { return {set, set}; }
  CharacterClass operator~() const { return {~maybe, ~surely}; }
  CharacterClass operator|(const CharacterClass& other) const { return {surely | other.surely, maybe | other.maybe}; }
};

CharacterClass named_class(char name) {
  static const CharacterClass digit = {{'0', '9'}, CodePoints::where(utf8::is_digit)};
  static const CharacterClass word = {CodePoints::in(U"09AZ__az"), CodePoints::where(utf8::is_word)};
  static const CharacterClass space = {CodePoints::in(U"\t\r  "),
                                       CodePoints::where(utf8::is_space) | CodePoints::in(U"\x1C\x1F\uFEFF\uFEFF")};
  const int lower = std::tolower(name);
  const CharacterClass& named = lower == 'd' ? digit : lower == 'w' ? word : space;
  return name == lower ? named : ~named;
}

class RegexParser {
 public:
  explicit RegexParser(std::string_view expression) : rest_(expression) {}

  Term parse() {
    Term whole = choice(0);
    if (!rest_.empty()) throw Error("has a ) too many");
    return whole;
  }

 private:
  bool take(std::string_view text) {
    const bool is_there = rest_.starts_with(text);
    if (is_there) rest_.remove_prefix(text.size());
    return is_there;
  }

  std::optional<int> take_number(size_t most_digits = 9, int base = 10) {
    unsigned value = 0;
    const char* end =
        std::from_chars(rest_.data(), rest_.data() + std::min(most_digits, rest_.size()), value, base).ptr;
    if (end == rest_.data()) return std::nullopt;
    rest_.remove_prefix(end - rest_.data());
    return static_cast<int>(value);
  }

  Term choice(int depth) {
    constexpr int kMostDepth = 50;
    if (depth > kMostDepth) throw Error("nests deeper than {} groups", kMostDepth);
    Term ways = {Term::Kind::Choice, {}, {Term()}};
    while (!rest_.empty() && rest_[0] != ')') {
      if (take("|")) {
        ways.parts.emplace_back();
      } else {
        ways.parts.back().parts.push_back(repeated(atom(depth)));
      }
    }
    return ways;
  }

  Term repeated(Term part) {
    Term term = {Term::Kind::Repeat, {}, {}, 0, Rule::kUnbounded};
    if (take("{")) {
      term.least = take_number().value_or(-1);
      term.most = take(",") ? take_number().value_or(Rule::kUnbounded) : term.least;
      if (!take("}") || term.least < 0 || term.most < term.least) throw Error("has a count that is not as in {{2,5}}");
    } else if (take("+")) {
      term.least = 1;
    } else if (take("?")) {
      term.most = 1;
    } else if (!take("*")) {
      return part;
    }
    take("?");  // lazy or greedy, the same texts match
    term.parts.push_back(std::move(part));
    return term;
  }

  Term atom(int depth) {
    if (take("^") || take("\\A")) return {Term::Kind::Start};
    if (take("$") || take("\\z") || take("\\Z")) return {Term::Kind::End};
    if (take("(")) return group(depth);
    if (take(".")) return {Term::Kind::Character, ~CodePoints::in(U"\n\n\r\r\u2028\u2029")};
    if (take("[")) return {Term::Kind::Character, bracketed().surely};
    if (std::string_view("*+?{").find(rest_[0]) != std::string_view::npos)
      throw Error("has a {} with nothing to repeat", rest_[0]);
    if (const std::optional<CharacterClass> named = take_named_class()) return {Term::Kind::Character, named->surely};
    const char32_t code = character();
    return {Term::Kind::Character, {code, code}};
  }

  Term group(int depth) {
    const bool looks_behind = rest_.starts_with("?<=") || rest_.starts_with("?<!");
    if (!looks_behind && (take("?<") || take("?P<"))) {
      rest_.remove_prefix(rest_.find('>') + 1);
    } else if (!take("?:") && take("?")) {
      throw Error("has lookaround or flags, which are not supported");
    }
    Term inside = choice(depth + 1);
    if (!take(")")) throw Error("lacks a )");
    return inside;
  }

  CharacterClass bracketed() {
    const bool is_negated = take("^");
    CharacterClass members;
    for (bool is_first = true; is_first || !take("]"); is_first = false) {
      if (rest_.starts_with("[:") || rest_.starts_with("&&"))
        throw Error("has a class in a class, which is not supported");
      if (const std::optional<CharacterClass> named = take_named_class()) {
        members = members | *named;
        continue;
      }
      const char32_t first = character();
      const char32_t last = !rest_.starts_with("-]") && take("-") ? character() : first;
      if (last < first) throw Error("has a range that runs backwards");
      members = members | CharacterClass::exactly({first, last});
    }
    return is_negated ? ~members : members;
  }

  std::optional<CharacterClass> take_named_class() {
    for (const char name : std::string_view("dDwWsS")) {
      if (take(std::string{'\\', name})) return named_class(name);
    }
    return std::nullopt;
  }

  char32_t character() {
    const bool is_escaped = take("\\");
    if (rest_.empty()) throw Error("ends too early");
    size_t size = 0;
    const char32_t code = utf8::next(rest_, size);
    rest_.remove_prefix(size);
    if (!is_escaped || code > 0x7F || std::isalnum(static_cast<int>(code)) == 0) return code;
    if (const size_t at = std::u32string_view(U"tnvfr").find(code); at != std::u32string_view::npos) return '\t' + at;
    const std::optional<int> number = code == 'x' || code == 'u' ? take_number(code == 'x' ? 2 : 4, 16) : std::nullopt;
    if (!number) throw Error("has \\{}, which is not supported", static_cast<char>(code));
    return *number;
  }

  std::string_view rest_;
};

/// Thompson's automaton, whose nodes either take a character or lead on without one.
class TermAutomaton {
 public:
  explicit TermAutomaton(const Term& term) : start_(add(term, kEnd)) {}

  /// It keeps a state for the start, and for what follows each character.
  TextSet texts() const {
    TextSet set;
    std::vector<int> entries = {start_};
    std::map<int, int> numbers;
    for (size_t visits = 0; set.states.size() < entries.size();) {
      const bool is_at_start = set.states.empty();
      std::vector<std::pair<int, bool>> waiting = {{entries[set.states.size()], false}};
      TextSet::State& state = set.states.emplace_back();
      for (std::set<std::pair<int, bool>> seen; !waiting.empty();) {
        const auto [id, has_ended] = waiting.back();
        waiting.pop_back();
        const Node& node = nodes_[id];
        if (!seen.emplace(id, has_ended).second || (node.kind == Term::Kind::Start && !is_at_start)) continue;
        if (++visits > 10 * kMostNodes) throw Error("is too large");
        state.may_end = state.may_end || id == kEnd;
        if (node.kind != Term::Kind::Character) {
          for (const int next : node.next) waiting.emplace_back(next, has_ended || node.kind == Term::Kind::End);
        } else if (!has_ended) {
          const auto [known, is_new] = numbers.try_emplace(node.next[0], entries.size());
          if (is_new) entries.push_back(known->first);
          state.steps.push_back({node.takes, known->second});
        }
      }
    }
    return set;
  }

 private:
  static constexpr int kEnd = 0;
  static constexpr size_t kMostNodes = 50'000;

  struct Node {
    Term::Kind kind = Term::Kind::Choice;
    CodePoints takes;
    std::vector<int> next;
  };

  int add(Node node) {
    if (nodes_.size() == kMostNodes) throw Error("is too large");
    nodes_.push_back(std::move(node));
    return static_cast<int>(nodes_.size()) - 1;
  }

  /// The node that reads the term and then goes on to `next`.
  int add(const Term& term, int next) {
    if (term.kind == Term::Kind::Repeat) return add_repeat(term, next);
    if (term.kind == Term::Kind::Sequence) {
      for (size_t at = term.parts.size(); at-- > 0;) next = add(term.parts[at], next);
      return next;
    }
    Node node = {term.kind, term.takes};
    for (const Term& part : term.parts) node.next.push_back(add(part, next));
    if (term.parts.empty()) node.next.push_back(next);
    return add(std::move(node));
  }

  int add_repeat(const Term& term, int next) {
    int first = next;
    if (term.most == Rule::kUnbounded) {
      first = add(Node{.next = {next}});
      const int again = add(term.parts[0], first);
      nodes_[first].next.push_back(again);
    } else {
      for (int count = term.least; count < term.most; ++count)
        first = add(Node{.next = {add(term.parts[0], first), next}});
    }
    for (int count = 0; count < term.least; ++count) first = add(term.parts[0], first);
    return first;
  }

  std::vector<Node> nodes_ = {Node()};
  int start_;
};

}  // namespace

TextSet texts_matching(std::string_view expression) {
  const Term anything = {Term::Kind::Repeat, {}, {{Term::Kind::Character, CodePoints::all()}}, 0, Rule::kUnbounded};
  const Term found = {Term::Kind::Sequence, {}, {anything, RegexParser(expression).parse(), anything}};
  return TermAutomaton(found).texts() & TextSet::of_lengths(0, Rule::kUnbounded);
}

}  // namespace hexlm
