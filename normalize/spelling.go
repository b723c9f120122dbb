package normalize

// BuiltIn is the Rule of a Hidden entry for two spellings that count as equal
// without any rule. Its Reason names the kind, such as "number spelling".
const BuiltIn = "built-in equivalence"
