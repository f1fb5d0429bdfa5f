//! Effects, risk, the policy document and the decision.
