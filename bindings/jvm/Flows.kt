// The part of the binding that needs kotlinx.coroutines.
package hexlm

import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.channels.Channel
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.buffer
import kotlinx.coroutines.flow.channelFlow
import kotlinx.coroutines.flow.flowOn
import kotlinx.coroutines.isActive

/**
 * [Chat.send] as a flow of the answer's pieces. Each collection sends the message once, on a thread of [Dispatchers.IO],
 * where the listener and `onReply` run too. Cancelling it stops the answer, which the chat keeps as far as it got.
 */
fun Chat.stream(
    text: String?,
    images: List<ByteArray> = emptyList(),
    options: Options = emptyMap(),
    listener: Listener = Listener(),
    onReply: (Reply) -> Unit = {},
): Flow<String> = channelFlow {
    val relay = object : Listener() {
        override fun onText(piece: String) {
            listener.onText(piece)
            trySend(piece)
        }

        override fun onReasoning(piece: String) = listener.onReasoning(piece)
        override fun onToolCall(json: String) = listener.onToolCall(json)
        override fun onToken(json: String) = listener.onToken(json)
        override fun onNote(message: String) = listener.onNote(message)
        override fun onProgress(json: String) = listener.onProgress(json)
        override fun shouldStop() = !isActive || listener.shouldStop()
    }
    try {
        onReply(this@stream.send(text, images, options, relay))
    } catch (error: HexlmException) {
        if (isActive) throw error
    }
}.buffer(Channel.UNLIMITED).flowOn(Dispatchers.IO)
