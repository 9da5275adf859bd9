import json


def price_list(call):
    """Made-up prices, in the form of the Price List API."""
    if call.action != "GetProducts":
        return None
    terms = {term["Field"]: term["Value"] for term in json.loads(call.body)["Filters"]}
    usage, dollars = (
        (f"BoxUsage:{terms['instanceType']}", "360") if "instanceType" in terms else ("EBS:SnapshotUsage", "0.05")
    )
    offer = {"priceDimensions": {"a": {"pricePerUnit": {"USD": dollars}}}}
    product = {"product": {"attributes": {"usagetype": usage}}, "terms": {"OnDemand": {"a": offer}}}
    return 200, json.dumps({"PriceList": [json.dumps(product)]})
