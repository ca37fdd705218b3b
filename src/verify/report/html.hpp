#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace hexlm {

/// Markup. A string becomes one only as text, so nothing that a model or a user wrote can turn into an element.
class Html {
 public:
  using Attributes = std::vector<std::pair<std::string_view, std::string>>;

  Html() = default;
  Html(const std::string& text);                       // NOLINT(google-explicit-constructor)
  Html(const char* text) : Html(std::string(text)) {}  // NOLINT(google-explicit-constructor)

  static Html element(std::string_view tag, const Attributes& attributes, const Html& content = {});
  static Html element(std::string_view tag, const Html& content) { return element(tag, {}, content); }

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }
  friend Html operator+(Html a, const Html& b) { return a += b; }

  const std::string& markup() const { return markup_; }

 private:
  std::string markup_;
};

/// Errors by layer, on a logarithmic axis, with a line at the limit.
struct Chart {
  struct Point {
    int layer = 0;
    double error = 0;
    double limit = 0;
    std::string label;
  };

  std::string title;
  std::vector<Point> points;  // of those in one layer, it shows the one that is nearest to its limit

  Html draw(int last_layer) const;
};

}  // namespace hexlm
