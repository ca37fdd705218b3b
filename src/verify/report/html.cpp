#include "verify/report/html.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace hexlm {

Html::Html(const std::string& text) {
  for (const char letter : text) {
    const bool is_markup = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    markup_ += is_markup ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
}

Html Html::element(std::string_view tag, const Attributes& attributes, const Html& content) {
  Html result;
  result.markup_ = fmt::format("<{}", tag);
  for (const auto& [name, value] : attributes) result.markup_ += fmt::format(" {}=\"{}\"", name, Html(value).markup_);
  result.markup_ += fmt::format(">{}</{}>", content.markup_, tag);
  return result;
}

Html Chart::draw(int last_layer) const {
  constexpr double kLeft = 44;
  constexpr double kWidth = 400;
  constexpr double kTop = 8;
  constexpr double kHeight = 112;
  constexpr int kDecades = 4;
  const auto number = [](double value) { return fmt::format("{:.1f}", value); };
  const auto y_of = [](double error) {
    return kTop + kHeight * std::clamp(-std::log10(std::max(error, 1e-9)) / kDecades, 0.0, 1.0);
  };
  const double step = kWidth / (last_layer + 2);
  const auto x_of = [&](int layer) { return kLeft + (layer + 1) * step; };
  const auto box = [&](const char* kind, double x, double y, double width, double height, const Html& inside = {}) {
    return Html::element(
        "rect",
        {{"class", kind}, {"x", number(x)}, {"y", number(y)}, {"width", number(width)}, {"height", number(height)}},
        inside);
  };
  const auto text = [&](double x, double y, const char* anchor, const std::string& words) {
    return Html::element("text", {{"x", number(x)}, {"y", number(y)}, {"text-anchor", anchor}}, words);
  };

  Html drawing;
  for (int decade = 0; decade <= kDecades; ++decade) {
    const double error = std::pow(10.0, -decade);
    drawing += box("grid", kLeft, y_of(error), kWidth, 0.6);
    drawing += text(kLeft - 5, y_of(error) + 4, "end", fmt::format("{:g}%", 100 * error));
  }
  for (int layer = 0; layer < last_layer - last_layer / 12; layer += 1 + last_layer / 8)
    drawing += text(x_of(layer) + step / 2, kTop + kHeight + 15, "middle", std::to_string(layer));
  drawing += text(kLeft + kWidth, kTop + kHeight + 15, "end", "head");

  std::map<int, const Point*> worst;
  for (const Point& point : points) {
    const Point*& known = worst[point.layer];
    if (known == nullptr || point.error / point.limit > known->error / known->limit) known = &point;
  }
  for (const auto& [layer, point] : worst) {
    const double top = std::min(y_of(point->error), kTop + kHeight - 1);
    const std::string tip =
        fmt::format("{}: {:.2f}% (limit {:g}%)", point->label, 100 * point->error, 100 * point->limit);
    drawing += box(point->error > point->limit ? "over" : "bar", x_of(layer) + step / 8, top, step * 3 / 4,
                   kTop + kHeight - top, Html::element("title", tip));
    drawing += box("over", x_of(layer), y_of(point->limit), step, 1.2);
  }
  if (points.empty()) drawing += text(kLeft + kWidth / 2, kTop + kHeight / 2 - 8, "middle", "not compared");
  return Html::element(
      "figure",
      Html::element("figcaption", title) +
          Html::element("svg", {{"viewBox", "0 0 448 140"}, {"role", "img"}, {"aria-label", title}}, drawing));
}

}  // namespace hexlm
