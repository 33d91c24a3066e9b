async def test_smoke(classifier):
    print(classifier.summary)
    print(await classifier.classify_many(["my parcel is late", "refund"]))
