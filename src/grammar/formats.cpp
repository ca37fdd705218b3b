#include "grammar/text_set.hpp"

#include <fmt/format.h>

namespace hexlm {
namespace {

/// From the year 1, and with the 29th of February only where there is one.
std::string date() {
  constexpr std::string_view kYear = R"((\d{3}[1-9]|\d\d[1-9]0|\d[1-9]00|[1-9]000))";
  constexpr std::string_view kDay =
      R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
  constexpr std::string_view kFourfold = "(0[48]|[2468][048]|[13579][26])";
  return fmt::format(R"(({}-{}|(\d\d{}|{}00)-02-29))", kYear, kDay, kFourfold, kFourfold);
}

/// RFC 3339 demands the offset.
std::string time_of_day() {
  return fmt::format(R"({0}:[0-5]\d(\.\d{{1,6}})?(Z|[+-]{0}))", R"(([01]\d|2[0-3]):[0-5]\d)");
}

std::string duration() {
  constexpr std::string_view kCount = R"(\d{1,5})";
  const std::string clock = fmt::format("T({0}H({0}M({0}S)?)?|{0}M({0}S)?|{0}S)", kCount);
  return fmt::format("P(({0}Y({0}M({0}D)?)?|{0}M({0}D)?|{0}D)({1})?|{1}|{0}W)", kCount, clock);
}

std::string uuid(std::string_view version, std::string_view variant) {
  return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]", version, variant);
}

std::string ipv4() { return fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))"); }

/// Eight groups, or up to seven with "::" for the others.
std::string ipv6() {
  const auto groups = [](int least, int most) {
    return fmt::format("{0}(:{0}){{{1},{2}}}", "[0-9a-fA-F]{1,4}", least - 1, most - 1);
  };
  std::string ways = fmt::format("{}|::({})?|{}::", groups(8, 8), groups(1, 7), groups(7, 7));
  for (int before = 1; before < 7; ++before)
    ways += fmt::format("|{}::({})?", groups(before, before), groups(1, 7 - before));
  return "(" + ways + ")";
}

constexpr std::string_view kLabel = "[A-Za-z0-9]+(-[A-Za-z0-9]+)*";

std::string email() { return fmt::format(R"({0}(\.{0})*@({1}\.)+[A-Za-z]{{2,24}})", R"([\w%+'-]+)", kLabel); }

std::string uri() {
  constexpr std::string_view kPathCharacter = R"(([\w.~!$&'()*+,;=:@/?-]|%[0-9A-Fa-f]{2}))";
  const std::string host = fmt::format(R"((({}\.)*[A-Za-z](-?[A-Za-z0-9])*|{}))", kLabel, ipv4());
  const std::string place = fmt::format(R"([a-z][a-z0-9+.-]*://{}(:([1-9]\d{{0,3}}|[1-5]\d{{4}}))?)", host);
  return fmt::format(R"(({0}([/?]{1}*)?|(file:///|(mailto|urn|tel|data):\w){1}*)(#{1}*)?)", place, kPathCharacter);
}

}  // namespace

std::optional<std::string> pattern_of_format(std::string_view format) {
  const auto whole = [](const std::string& pattern) { return "^" + pattern + "$"; };
  if (format == "date") return whole(date());
  if (format == "time") return whole(time_of_day());
  if (format == "date-time") return whole(date() + "T" + time_of_day());
  if (format == "duration") return whole(duration());
  if (format == "uuid") return whole(uuid("[0-9a-fA-F]", "[0-9a-fA-F]"));
  // As pydantic names a version.
  if (format.size() == 5 && format >= "uuid1" && format <= "uuid8") return whole(uuid(format.substr(4), "[89abAB]"));
  if (format == "ipv4") return whole(ipv4());
  if (format == "ipv6") return whole(ipv6());
  if (format == "ipvanyaddress") return whole("(" + ipv4() + "|" + ipv6() + ")");  // pydantic's
  if (format == "email") return whole(email());
  if (format == "uri") return whole(uri());
  return std::nullopt;
}

}  // namespace hexlm
