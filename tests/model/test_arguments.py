import struct

import numpy as np
import pytest

import explorer as ex
from explorer.model.arguments import pack_arguments, parameter_types

ARRAY = ex.Buffer(4)


@pytest.fixture(scope="module")
def library(compile_case):
    return ex.load(compile_case("signatures.cu", "sm_90")[0])


def packed(kernel, *args):
    return pack_arguments(kernel._code.base, ex.Launch(1, 1, args))


def test_padding_follows_the_cubin(library):
    triple = np.array((1.5, 2.5, 3.5), "f8,f8,f8")[()]
    arguments = packed(library.kernel("mixed"), -3, triple, ARRAY, 7)
    assert arguments.packed == struct.pack("@b3dPh", -3, 1.5, 2.5, 3.5, 0, 7)
    assert library.kernel("mixed").resources.params == len(arguments.packed) == 42
    assert [(each.position, each.offset) for each in arguments.arrays] == [(2, 32)]


def test_parameters_beyond_4_kib(library):
    arguments = packed(library.kernel("large"), ARRAY, np.void(8000), 5)
    assert (arguments.offsets, arguments.packed[-4:]) == ((0, 8, 8008), struct.pack("i", 5))


@pytest.mark.parametrize("two", [2, 2.0, np.float64(2), np.int16(2)])
def test_a_signature_decides_how_a_number_is_packed(library, two):
    arguments = packed(library.kernel("scale("), ARRAY, two, 2**40)
    assert arguments.packed == struct.pack("@PfQ", 0, 2.0, 2**40)


def test_without_a_signature_the_python_type_decides(saxpy):
    arguments = packed(saxpy, np.int64(2), np.float64(2), ARRAY, ARRAY)
    assert arguments.packed[:8] == struct.pack("if", 2, 2.0)
    assert arguments.guessed == ("int32 2", "float32 2.0")


def test_an_array_given_twice_is_one_allocation_and_a_buffer_is_two(saxpy):
    array = np.zeros(4)
    assert len(packed(saxpy, 4, 2.0, array, array).allocations) == 1
    assert len(packed(saxpy, 4, 2.0, ARRAY, ARRAY).allocations) == 2


@pytest.mark.parametrize(
    ("args", "message"),
    [((1, 5, ARRAY, 1), "takes 24 bytes"), ((1, np.void(24), ARRAY, 2**15), "short")],
)
def test_numbers_that_a_declared_type_cannot_hold(library, args, message):
    with pytest.raises(ex.ExplorerError, match=message):
        packed(library.kernel("mixed"), *args)


def test_signatures_with_commas_and_brackets_inside(library):
    assert parameter_types(library.kernel("scale_pair").demangled) == [
        "Pair<int, float>",
        "float const*",
        "float*",
    ]
    assert parameter_types("void (anonymous namespace)::k<(int)1>(int (*)(int, int), bool)") == [
        "int (*)(int, int)",
        "bool",
    ]


def test_a_c_name_is_not_demangled(library):
    assert library.kernel("f").demangled == "f"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((ARRAY, 1.0), r"takes 3 arguments \(of 8, 4, 8 bytes\), and the launch has 2"),
        ((ARRAY, ARRAY, 1), r"args\[1\].*is float, not an array"),
        ((ARRAY, 1.0, ARRAY), r"args\[2\].*not an array"),
        ((5, 1.0, 1), r"args\[0\].*is float\*"),
        ((ARRAY, 1.0, 1.5), "not an integer"),
        ((ARRAY, 1.0, 2**64), "too small"),
        ((ARRAY, 1e300, 1), "is float, too small"),
        ((ARRAY, 10**400, 1), "is float, too small"),
        (([1.0], 1.0, 1), "is a list"),
        ((np.array([None]), 1.0, 1), "Python objects"),
    ],
)
def test_arguments_that_do_not_fit(library, args, message):
    with pytest.raises(ex.ExplorerError, match=message):
        packed(library.kernel("scale("), *args)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: ex.Launch(0, 32),
        lambda: ex.Launch(1, 2.5),
        lambda: ex.Launch((1, 1, 1, 1), 32),
        lambda: ex.Launch((1, 65536), 32),
        lambda: ex.Launch(1, 32, args=ARRAY),
        lambda: ex.Launch(1, 32, dynamic_shared=-1),
        lambda: ex.Buffer((4, -1)),
        lambda: ex.Buffer(4, "float33"),
    ],
)
def test_launches_and_buffers_that_make_no_sense(attempt):
    with pytest.raises(ex.ExplorerError):
        attempt()


def test_a_launch_describes_its_arrays_without_printing_them():
    assert repr(ex.Launch((2, 3), 64, (1, np.zeros(9), ARRAY))) == (
        "Launch(grid=(2, 3, 1), block=(64, 1, 1), "
        "args=(1, array((9,), 'float64'), Buffer((4,), 'float32')))"
    )
