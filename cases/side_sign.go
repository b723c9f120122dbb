package cases

// Sign says how the requests to a side are signed.
type Sign struct {
	AWS *AWSKey
}

// AWSKey is for AWS Signature Version 4. Token is that of temporary credentials.
type AWSKey struct {
	Region, Service, Key, Secret, Token string
}

var (
	signKeys keyTable[Sign]
	awsKeys  keyTable[AWSKey]
)

func signType() valueType[*Sign] {
	const example = `aws: {region: us-east-1, service: s3, key: "${{ env.KEY }}", secret: "${{ env.SECRET }}"}`
	awsKeys.define("aws",
		field("region", filledType(), func(k *AWSKey) *string { return &k.Region }, "The region, such as us-east-1.").required(example),
		field("service", filledType(), func(k *AWSKey) *string { return &k.Service }, "The service's signing name, such as s3.").required(example),
		field("key", filledType(), func(k *AWSKey) *string { return &k.Key }, "The access key id.").required(example),
		field("secret", filledType(), func(k *AWSKey) *string { return &k.Secret }, "The secret access key.").required(example),
		field("token", filledType(), func(k *AWSKey) *string { return &k.Token }, "The session token of temporary credentials."),
	)
	signKeys.define("sign",
		field("aws", awsKeys.asPointer(), func(s *Sign) **AWSKey { return &s.AWS }, "AWS Signature Version 4.").required(example),
	)
	return signKeys.asPointer()
}
