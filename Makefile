# A thin layer over CMake's presets. tools/setup installs what a target needs, and says so.

MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
QUESTION := What is the capital of France?
FUZZ_SECONDS ?= 600

# Two runs of apt would fight over its lock. Ninja uses all cores anyway.
.NOTPARALLEL:
.PHONY: all qnn demo test sanitize lint format arm android aar check-android sdk wheel test-arm test-jvm test-threads test-wheel test-full \
  test-large false-alarms accuracy bench bench-vision fuzz clean

all:
	@tools/setup build
	cmake --preset release $(CMAKE_FLAGS)
	cmake --build build --target hexlm

qnn:
	@tools/setup qnn

# The options trade some accuracy, and the graphs that only a phone gains from, for a shorter wait.
demo: all qnn
	build/hexlm run $(MODEL) -p "$(QUESTION)" --temperature 0
	build/hexlm compile $(MODEL) --soc SM8650 -o smol --context 256 --chunk 64 --draft 0 --no-estimate \
	  --calibration-tokens 4096
	build/hexlm run smol --backend npu -p "$(QUESTION)" --temperature 0 -n 8

test: all qnn
	@tools/setup python browser
	cmake --build build
	ctest --preset release

sanitize: qnn
	@tools/setup build clang python
	cmake --preset sanitize
	cmake --build build-sanitize
	ctest --preset sanitize

lint:
	@tools/setup build clang python
	tools/lint

format:
	@tools/setup clang python
	tools/lint --fix

arm:
	@tools/setup build arm
	cmake --preset arm
	cmake --build build-arm --target hexlm hexlm_runtime
	cmake --install build-arm --strip

android:
	@test -d "$$ANDROID_NDK_HOME" || { echo "error: ANDROID_NDK_HOME must name an Android NDK, r28 or later"; exit 1; }
	cmake --preset android
	cmake --build build-android
	cmake --install build-android --strip

aar: android
	@tools/setup jvm
	tools/build_aar.py $(addprefix build-android/sdk/lib/,libhexlm.so libhexlm_jni.so libc++_shared.so) \
	  -o build-android/hexlm.aar

# BIONIC is a folder with Android's C headers and symbols: see CONTRIBUTING.md.
check-android:
	@test -d "$(BIONIC)" || { echo "error: BIONIC must name a folder with Android's C headers"; exit 1; }
	@tools/setup build arm bionic
	tools/check_android.py "$(BIONIC)"

sdk: all
	cmake --build build --target hexlm_runtime hexlm_tools
	cmake --install build --strip --prefix build/sdk

wheel:
	@tools/setup build python
	tools/build-wheel

test-arm: all qnn arm
	@tools/setup python
	cmake --build build-arm
	ctest --preset arm

test-jvm:
	@tools/setup build python jvm
	cmake --preset release -DHEXLM_JNI=ON
	cmake --build build --target hexlm hexlm_jni
	.deps/venv/bin/pytest tests/jvm

test-threads:
	@tools/setup build clang python
	cmake --preset threads
	cmake --build build-threads
	ctest --preset threads

test-wheel: wheel
	.deps/venv/bin/pytest tests/install

# Real weights. HEXLM_SHARED_DATA may name a folder with evaluation text and mllm's samples: see CONTRIBUTING.md.
test-full: all qnn arm
	@tools/setup python
	cmake --build build --target toolchain_test
	.deps/venv/bin/pytest -rs tests/full

# Models of the size that users ship: hours on two cores. MODELS may name some of them.
test-large: all qnn
	@tools/setup python
	cmake --build build --target toolchain_test
	.deps/venv/bin/python tools/large_builds.py $(MODELS)

# Sound builds of every family, recipe and SoC, over many seeds: none may be refused.
false-alarms: all qnn
	@tools/setup python
	.deps/venv/bin/python tools/false_alarms.py

# LLAMA is llama.cpp's source with a native build in build/. TEXT and CALIBRATION are files, OTHERS more texts.
accuracy: all
	python3 tools/compare_accuracy.py $(CHECKPOINT) --llama-source $(LLAMA) --calibration $(CALIBRATION) --text $(TEXT) \
	  --others $(OTHERS) $(FLAGS)

# CONFIGS are the shapes to time, and CHECKPOINT lends them its tokenizer.
bench: all
	@tools/setup python
	.deps/venv/bin/python tools/compare_speed.py $(CONFIGS) --tokenizer $(CHECKPOINT) --llama-source $(LLAMA) $(FLAGS)

# CHECKPOINT is SmolVLM's folder.
bench-vision: all
	python3 tools/compare_vision.py $(CHECKPOINT) $(IMAGE) --llama-source $(LLAMA) $(FLAGS)

fuzz:
	@tools/setup build clang
	tools/fuzz $(FUZZ_SECONDS)

clean:
	rm -rf build build-* dist
