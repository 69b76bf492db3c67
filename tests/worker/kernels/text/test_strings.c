#include "tests/support/ops.h"

static void hash_buckets_are_those_of_tensorflow(void **)
{
    assert_op("StringToHashBucketFast", "'num_buckets':10", TEXTS("string ['a','b','c','d']"),
              TEXTS("int64 [9,2,2,5]"));
    assert_op("StringToHashBucket", "'num_buckets':10", TEXTS("string ['a','b','c']"),
              TEXTS("int64 [8,0,7]"));
    assert_op("StringToHashBucketStrong", "'num_buckets':10, 'key':[98765,132]",
              TEXTS("string ['a','b','c']"), TEXTS("int64 [4,2,8]"));
}

static void numbers_print_as_printf_would(void **)
{
    assert_op("AsString", "", TEXTS("float32 [1.5,'-inf']"), TEXTS("string ['1.500000','-inf']"));
    assert_op("AsString", "'width':4, 'fill':'0'", TEXTS("int8 [-5]"), TEXTS("string ['-005']"));
    assert_op("AsString", "'scientific':true, 'precision':1", TEXTS("float64 1234"),
              TEXTS("string '1.2e+03'"));
    assert_op("AsString", "", TEXTS("bool [true]"), TEXTS("string ['true']"));
    assert_op_fails("AsString", "'precision':1", TEXTS("int32 1"), "for floats");
    assert_op_fails("AsString", "'width':100000", TEXTS("int32 1"), "past the limit");
}

static void numbers_are_parsed_whole_or_not_at_all(void **)
{
    assert_op("StringToNumber", "", TEXTS("string [' 1.5 ','-inf']"),
              TEXTS("float32 [1.5,'-inf']"));
    assert_op("StringToNumber", "'out_type':'int32'", TEXTS("string '-2147483648'"),
              TEXTS("int32 -2147483648"));
    assert_op_fails("StringToNumber", "'out_type':'int32'", TEXTS("string '2147483648'"),
                    "is no int32");
    assert_op_fails("StringToNumber", "", TEXTS("string '1\\u00002'"), "is no float32");
    assert_op_fails("StringToNumber", "", TEXTS("string ''"), "is no float32");
    assert_op("DecodeRaw", "'out_type':'int16', 'little_endian':false",
              TEXTS("string ['\\u0001\\u0002']"), TEXTS("int16 [[258]]"));
}

static void strings_are_joined_cut_and_recased(void **)
{
    assert_op("StringJoin", "'separator':'-'", TEXTS("string ['a','b']", "string 'c'"),
              TEXTS("string ['a-c','b-c']"));
    assert_op("ReduceJoin", "", TEXTS("string [['a','b'],['c','d']]", "int32 [0,1]"),
              TEXTS("string 'acbd'"));
    assert_op("StringStrip", "", TEXTS("string [' a b\\n']"), TEXTS("string ['a b']"));
    assert_op("StringUpper", "", TEXTS("string 'aé'"), TEXTS("string 'Aé'"));
    assert_op("StringUpper", "'encoding':'utf-8'", TEXTS("string 'aé'"), TEXTS("string 'AÉ'"));
    assert_op("StringLength", "'unit':'UTF8_CHAR'", TEXTS("string 'aé'"), TEXTS("int32 2"));
    assert_op("Substr", "'unit':'UTF8_CHAR'", TEXTS("string 'aéb'", "int32 [-2,3]", "int32 [1,1]"),
              TEXTS("string ['é','']"));
    assert_op_fails("Substr", "", TEXTS("string 'a'", "int32 2", "int32 1"), "is outside");
}

static void splitting_gives_a_sparse_matrix_of_tokens(void **)
{
    assert_op("StringSplit", "", TEXTS("string ['a,,b c','']", "string ', '"),
              TEXTS("int64 [[0,0],[0,1],[0,2]]", "string ['a','b','c']", "int64 [2,3]"));
    assert_op("StringSplit", "'skip_empty':false", TEXTS("string ['a,']", "string ','"),
              TEXTS("int64 [[0,0],[0,1]]", "string ['a','']", "int64 [1,2]"));
    assert_op("StringSplitV2", "'maxsplit':1", TEXTS("string [' a  b c']", "string ''"),
              TEXTS("int64 [[0,0],[0,1]]", "string ['a','b c']", "int64 [1,2]"));
    assert_op("StringSplitV2", "", TEXTS("string ['a<>']", "string '<>'"),
              TEXTS("int64 [[0,0],[0,1]]", "string ['a','']", "int64 [1,2]"));
}

#define NGRAMS "'separator':' ', 'left_pad':'<', 'right_pad':'>', 'preserve_short_sequences':true, "

static void ngrams_are_padded_and_short_sequences_kept(void **)
{
    assert_op("StringNGrams", NGRAMS "'ngram_widths':[2], 'pad_width':-1",
              TEXTS("string ['a','b']", "int64 [0,2]"),
              TEXTS("string ['< a','a b','b >']", "int64 [0,3]"));
    assert_op("StringNGrams", NGRAMS "'ngram_widths':[3], 'pad_width':0",
              TEXTS("string ['a','b']", "int64 [0,0,2]"), TEXTS("string ['a b']", "int64 [0,0,1]"));
    assert_op_fails("StringNGrams", NGRAMS "'ngram_widths':[2], 'pad_width':0",
                    TEXTS("string[2,0] []", "int64 [0]"), "must have rank 1");
    assert_op_fails("StringNGrams", NGRAMS "'ngram_widths':[2], 'pad_width':0",
                    TEXTS("string ['a']", "int64 [0,2]"), "end at 1");
}

static void regular_expressions_match_as_re2_does(void **)
{
    assert_op("StaticRegexFullMatch", "'pattern':'a|ab'", TEXTS("string ['ab','ab\\n','b']"),
              TEXTS("bool [true,false,false]"));
    assert_op("RegexReplace", "", TEXTS("string 'éaab'", "string 'a*'", "string '-'"),
              TEXTS("string '-é-b-'"));
    assert_op("RegexReplace", "'replace_global':false",
              TEXTS("string 'é ab cd'", "string '(\\\\w)\\\\w'", "string '\\\\1'"),
              TEXTS("string 'é a cd'"));
    assert_op("StaticRegexFullMatch", "'pattern':'\\\\w+'", TEXTS("string ['a','é']"),
              TEXTS("bool [true,false]"));
    assert_op_fails("RegexFullMatch", "", TEXTS("string 'a'", "string '('"), "regular expression");
}

static void a_failed_assertion_shows_its_data(void **)
{
    assert_op("Assert", "", TEXTS("bool true", "string 'a'"), NULL);
    assert_op_fails("Assert", "'summarize':2",
                    TEXTS("bool false", "string 'x < y'", "float32 [0.1,2,3]"),
                    "assertion failed: [x < y] [0.1 2...]");
    assert_op("StringFormat", "'template':'<%s>', 'summarize':1", TEXTS("int32 [[1,2,3],[4,5,6]]"),
              TEXTS("string '<[[1 ... 3]\\n [4 ... 6]]>'"));
    assert_op("StringFormat", "", TEXTS("string 'a'"), TEXTS("string '\\u0022a\\u0022'"));
    assert_op_fails("PrintV2", "'output_stream':'file://log'", TEXTS("string 'a'"), "not one of");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hash_buckets_are_those_of_tensorflow),
        cmocka_unit_test(numbers_print_as_printf_would),
        cmocka_unit_test(numbers_are_parsed_whole_or_not_at_all),
        cmocka_unit_test(strings_are_joined_cut_and_recased),
        cmocka_unit_test(splitting_gives_a_sparse_matrix_of_tokens),
        cmocka_unit_test(ngrams_are_padded_and_short_sequences_kept),
        cmocka_unit_test(regular_expressions_match_as_re2_does),
        cmocka_unit_test(a_failed_assertion_shows_its_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
