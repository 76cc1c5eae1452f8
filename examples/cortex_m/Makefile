# Builds firmware for a model, and runs it under QEMU on input.f32:
#     make MODEL=keywords.onnx CORE=m4 run
# It builds in the current folder. After changing a variable, run `make clean`.

HERE := $(dir $(lastword $(MAKEFILE_LIST)))
NNET ?= nnet
CORE ?= m4
OPTIMISE ?= -O2
# nnet's headers, and then those of Boost and Highway. The cross compiler's own come before both.
INCLUDES ?= -I$(HERE)../../include -idirafter /usr/include

flags_m0 = -mcpu=cortex-m0plus
flags_m3 = -mcpu=cortex-m3
flags_m4 = -mcpu=cortex-m4 -mfloat-abi=hard
flags_m7 = -mcpu=cortex-m7 -mfloat-abi=hard
board_m0 = mps2-an385 # its Cortex-M3 runs the code of an M0+
board_m3 = mps2-an385
board_m4 = mps2-an386
board_m7 = mps2-an500

FLAGS = $(or $(flags_$(CORE)),$(error CORE is one of m0, m3, m4 and m7)) -mthumb $(OPTIMISE)
COMPILE = arm-none-eabi-g++ -std=c++20 $(FLAGS) -fno-exceptions -fno-rtti \
	-ffunction-sections -fdata-sections -Wall -Wextra -Wconversion -Wno-psabi $(CXXFLAGS)

# The C driver links, because nothing is needed from the C++ library.
firmware.elf: main.o board.o $(HERE)mps2.ld
	arm-none-eabi-gcc $(FLAGS) -nostartfiles --specs=nano.specs -T $(HERE)mps2.ld \
		-Wl,--gc-sections main.o board.o -lm -o $@

main.o: $(HERE)main.cpp $(HERE)board.hpp model.hpp
	$(COMPILE) -I. $(INCLUDES) -c $< -o $@

board.o: $(HERE)board.cpp $(HERE)board.hpp
	$(COMPILE) -c $< -o $@

model.hpp: $(MODEL)
	$(NNET) codegen --embed --name example $(or $(MODEL),$(error name a model with MODEL=FILE)) > $@

run: firmware.elf
	qemu-system-arm -machine $(board_$(CORE)) -display none -monitor none -serial none \
		-semihosting-config enable=on,target=native -kernel $<

clean:
	rm -f firmware.elf main.o board.o model.hpp

.PHONY: run clean
.DELETE_ON_ERROR:
