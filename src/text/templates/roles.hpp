#pragma once

#include "text/codec.hpp"

namespace hexlm {

/// Gives a note for a role that the model does not know. If the template would leave a system message out, its text
/// moves to the start of the user's next message, with a note.
void fit_roles(std::vector<Message>& messages, const TextCodec& codec, Reporter& reporter);

}  // namespace hexlm
