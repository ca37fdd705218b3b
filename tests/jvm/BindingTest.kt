// Arguments: a package with a vision tower, and a picture.
package hexlm

import java.io.File
import kotlin.concurrent.thread
import kotlinx.coroutines.flow.first
import kotlinx.coroutines.flow.toList
import kotlinx.coroutines.runBlocking

val greedy = mapOf("temperature" to 0, "max_tokens" to 12, "ignore_eos" to true, "stop" to arrayOf("never"))

fun refusal(work: () -> Any?) = runCatching(work).exceptionOrNull() as HexlmException

fun onText(action: (String) -> Unit) = object : Listener() {
    override fun onText(piece: String) = action(piece)
}

fun checkTokens(chat: Chat) {
    val tokens = mutableListOf<String>()
    val listener = object : Listener() {
        override fun onToken(json: String) {
            tokens.add(json)
        }
    }
    chat.reset()
    val reply = chat.send("a", options = greedy + ("top_logprobs" to 2), listener = listener)
    val ids = tokens.map { token -> Regex("\"id\":(\\d+)").findAll(token).map { it.groupValues[1] }.toList() }
    check(ids.all { it.size == 3 && it[0] == it[1] && it[1] != it[2] })
    check("\"ids\":[${ids.joinToString(",") { it[0] }}]" in reply.json)
}

fun checkFlows(chat: Chat) = runBlocking {
    chat.reset()
    val expected = chat.send("a", options = greedy).text
    chat.reset()
    val pieces = chat.stream("a", options = greedy).toList()
    check(pieces.size > 1 && pieces.joinToString("") == expected)

    // The listener holds the answer back, so that the collector's cancelling comes before its end.
    var reply: Reply? = null
    chat.reset()
    val slowly = onText { Thread.sleep(100) }
    check(chat.stream("a", options = greedy + ("max_tokens" to 200), listener = slowly) { reply = it }.first() == pieces[0])
    check(reply?.finishReason == "cancelled")
    chat.reset()
    check((runCatching { chat.stream("a", options = mapOf("temprature" to 1)).toList() }.exceptionOrNull() as HexlmException).kind == 2)
}

fun checkSaving(model: Model, chat: Chat) {
    val file = File.createTempFile("chat", "").apply { deleteOnExit() }
    chat.reset()
    chat.send("a", options = greedy)
    chat.save(file.path)
    model.chat().use { restored ->
        restored.load(file.path)
        check(restored.send("b", options = greedy).text == chat.send("b", options = greedy).text)
        check(restored.countTokens() == chat.countTokens())
        file.writeText("no chat")
        check("damaged" in refusal { restored.load(file.path) }.message!!)
    }
}

fun main(words: Array<String>) {
    repeat(2) { Hexlm.setUp("/app/lib", "/app/cache") }
    val path = String(Native.getEnvironment("ADSP_LIBRARY_PATH".toByteArray()))
    check(path.startsWith("/app/lib;/vendor") && path.split(";").count { it == "/app/lib" } == 1)
    check(Hexlm.partsNeeded(words[0]) == listOf("common", "cpu"))
    check("nö\uD83D\uDE00" in refusal { Model("nö\uD83D\uDE00") }.message!!)

    val model = Model(words[0], mapOf("backend" to "cpu"))
    val chat = model.chat()
    check("\"takes_images\":true" in model.info())

    // This tokenizer gives each such byte a token. JNI's own encoding would take 6 for the emoji, and 2 for the zero.
    fun tokensOf(text: String) = chat.run { reset(); add("user", text); countTokens() }
    check(tokensOf("\uD83D\uDE00\u0000") == tokensOf("") + 5)
    chat.reset()
    val odd = "\uD83D\uDE00\u0000\"\\"
    val echoed = chat.send(odd, options = mapOf("schema" to mapOf("const" to "\uD83D\uDE00")))
    check(echoed.text.trim() == "\"\uD83D\uDE00\"")

    chat.reset()
    check("\"images_encoded\":1" in chat.send("a", listOf(File(words[1]).readBytes()), greedy).json)
    chat.reset()
    check("cancelled" in chat.send("a", options = greedy, listener = onText { thread { chat.cancel() }.join() }).json)
    chat.reset()
    check(runCatching { chat.send("a", options = greedy, listener = onText { error("mine") }) }.exceptionOrNull()?.message == "mine")
    check(refusal { chat.send("a", options = mapOf("temprature" to 1)) }.kind == 2)

    check(refusal { model.embed(listOf("a")) }.kind == 2)
    val vectors = Model(words[2]).use { it.embed(listOf("a", "[b]"), mapOf("dimensions" to 8)) }
    check(vectors.size == 2 && vectors.all { it.size == 8 && Math.abs(it.map { x -> x * x }.sum() - 1) < 1e-5 })

    checkTokens(chat)
    checkFlows(chat)
    checkSaving(model, chat)

    model.close()
    check(chat.send("a", options = greedy, listener = onText { chat.close() }).finishReason == "cancelled")
    check(refusal { chat.send("a") }.kind == 2)
    println("the binding works")
}
