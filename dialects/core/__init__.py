"""The op framework: fields, attributes, types, traits, syntax, shapes and locations."""
