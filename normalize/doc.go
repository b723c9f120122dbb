// Package normalize masks secrets and places, applies a case's rules to both
// sides alike, and infers rules from an oracle's noise.
//
// A pair of observations passes through these stages, in this order:
//
//  1. archives are opened, if a rule asks for it;
//  2. secrets and places become labels such as <secret:TOKEN> and <cwd>;
//  3. headers that only a transport or a library chose are dropped;
//  4. each side's volatile captures become labels;
//  5. the case's rules apply;
//  6. credentials that nobody declared are numbered.
//
// Stages 2 and 6 lose nothing: text that differed before them differs after,
// unless the difference was the place itself. To keep that true, text that only
// looks like a label gains a tilde, as in <cwd~>. No stage changes its input.
package normalize
