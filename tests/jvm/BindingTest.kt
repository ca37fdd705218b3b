// Arguments: a package with a vision tower, and a picture.
package hexlm

import java.io.File
import kotlin.concurrent.thread

val greedy = mapOf("temperature" to 0, "max_tokens" to 12, "ignore_eos" to true, "stop" to arrayOf("never"))

fun refusal(work: () -> Any?) = runCatching(work).exceptionOrNull() as HexlmException

fun onText(action: (String) -> Unit) = object : Listener() {
    override fun onText(piece: String) = action(piece)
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

    model.close()
    check(chat.send("a", options = greedy, listener = onText { chat.close() }).finishReason == "cancelled")
    check(refusal { chat.send("a") }.kind == 2)
    println("the binding works")
}
