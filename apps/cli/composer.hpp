#pragma once

#include "api/bridge.hpp"
#include "cli/commands.hpp"

namespace hexlm::cli {

/// From -p, -f or standard input. In a message, the line end that a shell or an editor adds is not meant.
std::string read_prompt(const Arguments& arguments, bool is_message);

/// Turns arguments and files into a chat's messages, with a picture file's name in front of any error about it.
class Composer {
 public:
  Composer(const api::Model& model, const Arguments& arguments, Console& console);

  /// For the next message.
  void attach(const fs::path& file);
  void add_question();
  api::Reply send(const std::string& text, const api::Listener& listener);
  /// If --save names a file.
  void save();

  api::Chat chat;
  api::ReplyOptions options;

 private:
  template <class T>
  T named(api::Result<T> result);
  /// A part that names no image takes the next --image. Paths count from the file's folder.
  void add_chat_file();

  const Arguments& arguments_;
  Console& console_;
  std::vector<std::string> images_;
  std::vector<std::string> files_;
};

}  // namespace hexlm::cli
