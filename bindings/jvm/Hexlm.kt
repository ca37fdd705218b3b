// hexlm for Android and the JVM. Options are maps with the names of the C++ API's fields: see docs/reference/api.md.
package hexlm

import java.io.Closeable
import java.io.File

typealias Options = Map<String, Any?>

/** `kind` is 1 for a refusal, 2 for wrong usage, 3 for a failed verification, and 4 if the call was cancelled. */
class HexlmException(val kind: Int, message: ByteArray, hint: ByteArray) : Exception(String(message)) {
    val hint = String(hint)
}

/** Runs on the calling thread. What it throws ends the call, and comes out of that. */
open class Listener {
    open fun onText(piece: String) {}
    open fun onReasoning(piece: String) {}
    open fun onToolCall(json: String) {}

    /** Each token, before its text. JSON: id, bytes, logprob; and as many `top_logprobs` as that option asks for. */
    open fun onToken(json: String) {}
    open fun onNote(message: String) {}
    open fun onProgress(json: String) {}
    open fun shouldStop() = false
}

/** `json` has all of it, with the ids and the timings. A tool call is JSON too: id, name, arguments. */
class Reply(val text: String, val reasoning: String, val toolCalls: List<String>, val json: String) {
    /** "stop", "length", "tool_calls" or "cancelled". */
    val finishReason = json.substringAfter("\"finish_reason\":\"").substringBefore('"')
}

object Hexlm {
    /** Once, before the first model: with `applicationInfo.nativeLibraryDir` and `noBackupFilesDir.path`. */
    fun setUp(libraryFolder: String, cacheFolder: String) {
        val usual = "/vendor/lib/rfsa/adsp;/vendor/dsp/cdsp;/system/lib/rfsa/adsp;/dsp"
        val before = String(Native.getEnvironment(utf8("ADSP_LIBRARY_PATH")))
        val folders = "$libraryFolder;$before;$usual".split(';').filter { it.isNotEmpty() }.distinct()
        Native.setEnvironment(utf8("ADSP_LIBRARY_PATH"), utf8(folders.joinToString(";")))
        Native.setEnvironment(utf8("HEXLM_QNN"), utf8(libraryFolder))
        Native.setEnvironment(utf8("HEXLM_CACHE"), utf8(cacheFolder))
    }

    /** Of a deployed package, given its part "common": all the parts that this device needs. */
    fun partsNeeded(common: String, options: Options = emptyMap()): List<String> =
        String(Native.partsNeeded(utf8(common), utf8(json(options)))).trim('[', ']').split(',').map { it.trim('"') }
}

class Model(path: String, options: Options = emptyMap(), listener: Listener = Listener()) : Closeable {
    private val handle = Handle(Native.load(utf8(path), utf8(json(options)), Events(listener)), Native::freeModel)

    /** JSON: backend, context, takes_images, has_chat_template, embedding_size, adapters. */
    fun info() = String(handle.use(Native::info))

    /** An embedder's vector for each text, of unit length. It blocks. */
    fun embed(texts: List<String>, options: Options = emptyMap(), listener: Listener = Listener()): List<FloatArray> {
        val whole = String(handle.use { Native.embed(it, utf8(json(texts)), utf8(json(options)), Events(listener)) })
        val vectors = Regex("\\[([^\\[\\]]+)\\]").findAll(whole)
        return vectors.map { it.groupValues[1].split(',').map(String::toFloat).toFloatArray() }.toList()
    }

    fun chat(options: Options = emptyMap()) = Chat(handle.use { Native.start(it, utf8(json(options))) })

    override fun close() = handle.close()
}

/** It serves one call at a time. `cancel` and `close` may come from any thread. */
class Chat internal constructor(pointer: Long) : Closeable {
    private val handle = Handle(pointer, Native::freeChat)
    @Volatile private var isClosed = false

    /** Such as a system prompt, or with the role "tool" a call's result. */
    fun add(role: String, text: String) = addJson(json(listOf(mapOf("role" to role, "content" to text))))

    /** A list of messages in OpenAI's form. */
    fun addJson(messages: String) = handle.use { Native.add(it, utf8(messages)) }

    /** Answers the text and the picture files' bytes; or without a text, what has been added. It blocks. */
    fun send(text: String?, images: List<ByteArray> = emptyList(), options: Options = emptyMap(), listener: Listener = Listener()): Reply {
        val events = Events(listener) { isClosed }
        val settings = utf8(json(options))
        val whole = handle.use { chat ->
            images.forEach { Native.attach(chat, it) }
            Native.send(chat, text?.let(::utf8), settings, events)
        }
        return Reply(events.text.toString(), events.reasoning.toString(), events.calls, String(whole))
    }

    fun countTokens(options: Options = emptyMap()) = handle.use { Native.countTokens(it, utf8(json(options))) }

    /** Writes the messages and the KV cache. Give the `tools` and the `thinking` that later replies will have. It blocks. */
    fun save(path: String, options: Options = emptyMap(), listener: Listener = Listener()) =
        handle.use { Native.saveChat(it, utf8(path), utf8(json(options)), Events(listener) { isClosed }) }

    /** Takes them back, in the place of its own. */
    fun load(path: String, listener: Listener = Listener()) = handle.use { Native.loadChat(it, utf8(path), Events(listener) { isClosed }) }

    fun reset() = handle.use(Native::reset)

    fun cancel() = handle.use(Native::cancel)

    override fun close() {
        isClosed = true
        cancel()
        handle.close()
    }
}

/** Frees a pointer once it is closed and no call uses it. After that, calls get a null, which the C API refuses. */
private class Handle(private val pointer: Long, private val free: (Long) -> Unit) {
    private var users = 1
    private var isOpen = true

    fun <T> use(work: (Long) -> T): T {
        if (!synchronized(this) { isOpen.also { if (it) ++users } }) return work(0)
        try {
            return work(pointer)
        } finally {
            leave()
        }
    }

    fun close() {
        if (synchronized(this) { isOpen.also { isOpen = false } }) leave()
    }

    private fun leave() {
        if (synchronized(this) { --users == 0 }) free(pointer)
    }
}

internal class Events(private val listener: Listener, private val isUnwanted: () -> Boolean = { false }) {
    val text = StringBuilder()
    val reasoning = StringBuilder()
    val calls = mutableListOf<String>()

    /** The numbers are those of hexlm.h. */
    fun on(event: Int, bytes: ByteArray): Boolean {
        val data = String(bytes)
        when (event) {
            1 -> listener.onText(data.also { text.append(it) })
            2 -> listener.onReasoning(data.also { reasoning.append(it) })
            3 -> listener.onToolCall(data.also { calls.add(it) })
            4 -> listener.onNote(data)
            5 -> listener.onProgress(data)
            7 -> listener.onToken(data)
        }
        return isUnwanted() || listener.shouldStop()
    }
}

private fun utf8(text: String) = text.toByteArray(Charsets.UTF_8)

private fun json(value: Any?): String = when (value) {
    null, is Boolean, is Number -> value.toString()
    is Map<*, *> -> value.entries.joinToString(",", "{", "}") { json(it.key.toString()) + ":" + json(it.value) }
    is Iterable<*> -> value.joinToString(",", "[", "]") { json(it) }
    is Array<*> -> json(value.asList())
    is CharSequence, is File -> "\"" + Regex("[\\x00-\\x1f\"\\\\]").replace(value.toString()) { "\\u%04x".format(it.value.codePointAt(0)) } + "\""
    else -> throw IllegalArgumentException("an option cannot be a ${value.javaClass.name}")
}

internal object Native {
    init {
        System.loadLibrary("hexlm_jni")
    }

    external fun setEnvironment(name: ByteArray, value: ByteArray)
    external fun getEnvironment(name: ByteArray): ByteArray
    external fun partsNeeded(common: ByteArray, options: ByteArray): ByteArray
    external fun load(path: ByteArray, options: ByteArray, events: Events): Long
    external fun info(model: Long): ByteArray
    external fun embed(model: Long, texts: ByteArray, options: ByteArray, events: Events): ByteArray
    external fun start(model: Long, options: ByteArray): Long
    external fun attach(chat: Long, image: ByteArray)
    external fun add(chat: Long, messages: ByteArray)
    external fun send(chat: Long, text: ByteArray?, options: ByteArray, events: Events): ByteArray
    external fun countTokens(chat: Long, options: ByteArray): Int
    external fun saveChat(chat: Long, path: ByteArray, options: ByteArray, events: Events)
    external fun loadChat(chat: Long, path: ByteArray, events: Events)
    external fun reset(chat: Long)
    external fun cancel(chat: Long)
    external fun freeChat(chat: Long)
    external fun freeModel(model: Long)
}
